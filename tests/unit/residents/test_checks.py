import socket
import sys

import pytest

from sublet_node import client, system
from sublet_node.ledger import checks


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can be listening on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_http_needs_a_success(web, closed_port):
    web.pages.update({"/well": b"", "/ill": 503})
    assert checks.problem({"http": f"{web.url}/well"}) is None
    assert "answered 503" in checks.problem({"http": f"{web.url}/ill"})
    assert "refused" in checks.problem({"http": f"http://127.0.0.1:{closed_port}/"})


def test_http_ignores_the_nodes_proxy(web, closed_port, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "")
    web.pages["/"] = b""
    assert checks.problem({"http": web.url}) is None


def test_tcp_takes_a_port_or_a_host_and_port(web, closed_port):
    assert checks.problem({"tcp": web.server_port}) is None
    assert checks.problem({"tcp": f"127.0.0.1:{web.server_port}"}) is None
    assert "refused" in checks.problem({"tcp": closed_port})


@pytest.mark.parametrize("check", [{"tcp": "web"}, {"http": "health"}, {"completion": "model"}])
def test_malformed_target_is_a_problem_and_not_a_crash(check):
    assert next(iter(check.values())) in checks.problem(check)


def test_command_is_a_shell_line_or_a_list():
    assert checks.problem({"command": "test a = a && exit 0"}) is None
    assert checks.problem({"command": ["test", 1, "=", 1]}) is None
    assert checks.problem({"command": "echo no model >&2; exit 1"}) == "its command failed: no model"
    assert "no-such-program" in checks.problem({"command": ["no-such-program"]})


def test_command_that_hangs_is_an_exit_status():
    assert system.run(["sleep", "60"], timeout=0.01).returncode == system.TIMED_OUT


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
def test_completion_asks_the_first_listed_model(web, suffix):
    web.serve_model(" Ada")
    assert checks.problem({"completion": web.url + suffix}) is None
    assert (web.requests[-1].path, web.requests[-1].body["model"]) == ("/v1/completions", "tiny")


@pytest.mark.parametrize("page", [{"choices": [{"text": ""}]}, {"choices": []}, {"error": "x"}, b"<html>", 500])
def test_completion_needs_text_even_when_health_says_200(web, page):
    web.serve_model("")
    web.pages["/v1/completions"] = page
    assert web.url in checks.problem({"http": f"{web.url}/health", "completion": web.url})


def test_chat_uses_the_chat_endpoint(web):
    web.serve_model("Hi")
    assert client.complete(web.url, "Hello", 4, "named", chat=True) == "Hi"
    [request] = web.requests
    assert (request.body["model"], request.body["messages"]) == ("named", [{"role": "user", "content": "Hello"}])


def test_key_comes_from_its_file(web, tmp_path):
    web.serve_model(" Ada")
    check = {"completion": web.url, "api_key_file": str(tmp_path / "key")}
    assert "No such file" in checks.problem(check)
    (tmp_path / "key").write_text("hunter2\n")
    assert checks.problem(check) is None
    assert {request.headers["Authorization"] for request in web.requests} == {"Bearer hunter2"}


@pytest.mark.parametrize("content", [b"hunter2\nsecond line\n", "hunter2".encode("utf-16")], ids=["lines", "utf-16"])
def test_odd_key_file_is_a_problem_that_does_not_show_the_key(web, tmp_path, content):
    web.pages["/"] = 401
    (tmp_path / "key").write_bytes(content)
    assert "hunter2" not in checks.problem({"http": web.url, "api_key_file": str(tmp_path / "key")})


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_port_closed(web, closed_port):
    assert checks.problem({"port_closed": closed_port}) is None
    assert "still listens" in checks.problem({"port_closed": web.server_port})


def test_check_is_tried_until_it_passes(tmp_path):
    passes_second_time = f"test -e {tmp_path}/tried || {{ : > {tmp_path}/tried; exit 1; }}"
    assert checks.problem({"command": passes_second_time}, within=60) is None


def test_nothing_waits_for_a_unit_that_has_given_up(systemd, monkeypatch):
    systemd.add("stt.service", "failed")
    monkeypatch.setattr(checks.time, "sleep", lambda _: pytest.fail("it waited"))
    assert checks.problem({"unit": "stt.service"}, within=300) == "stt.service is failed"


def test_unit_whose_start_is_queued_has_not_died(systemd):
    systemd.add("ui.service", "inactive", Job="81")
    assert not checks.has_died({"unit": "ui.service"})


def test_driver_that_cannot_be_asked_is_no_evidence_of_a_lost_worker(program):
    program("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    assert checks.problem({"gpus_held": [0], "group": 1}) is None
