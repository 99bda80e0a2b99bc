"""An engine of two processes, for a test: the head takes requests, and the last node knows the answer."""

from sublet.engines import Engine
from sublet.launch.launch import Launch, Process

BACK_PORT = 7711
FRONT = """
import http.server, json, socket, sys
port, back, back_port = sys.argv[1:]

class Front(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = socket.create_connection((back, int(back_port))).makefile().read()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"text": answer}]}).encode())
    do_POST = do_GET

http.server.HTTPServer(("127.0.0.1", int(port)), Front).serve_forever()
"""
BACK = """
import os, socket, sys
listener = socket.create_server((sys.argv[1], int(sys.argv[2])))
while True:
    with listener.accept()[0] as link:
        link.sendall(f" {os.environ['CAPITAL']}, says {socket.gethostname()}".encode())
"""


class Pair(Engine):
    name = title = "pair"
    packages = ()
    default_flags = {"host": "127.0.0.1", "port": 8000}
    share_flag, sequences_flag = "share", "sequences"
    flag_check = "print('{\"errors\": []}')"
    flag_help = unguarded = nvcc_fix = ""
    api_key_variable = "PAIR_KEY"

    def launch(self, trial, fleet):
        *_, last = fleet
        meet = [last.address, str(BACK_PORT)]
        front = Process(fleet.head_node.name, [*self.command(trial.flags(), False), *meet])
        back = Process(last.name, ["python", "-c", BACK, *meet], {"CAPITAL": "Paris"}, ports=[BACK_PORT])
        return Launch.of(fleet, [front, back])

    def command(self, flags, has_key):
        return ["python", "-c", FRONT, str(flags["port"])]

    def requirements(self, releases):
        return []

    def environment(self, address, cache):
        return {}

    def cuda_major(self, release):
        return 12

    def needs_nvcc(self, flags, capability):
        return False


ENGINE = Pair()
