"""Images, from a registry on loopback that asks for a token as Docker Hub does."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from stand_ins import refused

from sublet import trial
from sublet.runtime import fetch, images, lock
from sublet.trial import Runtime, image_name
from sublet_node import files

LAYERS = [b"the system", b"vLLM"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        said, headers = self.headers.get("Authorization"), {}
        if self.path.startswith("/token"):
            status, body = 200 if said == self.server.login else 401, b'{"token": "pull"}'
        elif said != "Bearer pull":
            status, body = 401, b""
            headers = {"WWW-Authenticate": f'Bearer realm="http://{self.server.host}/token",service="test"'}
        else:
            body = self.server.pages.get(self.path.removeprefix("/v2/org/vllm/"), b"")
            status = 200 if body else 404
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host, self.pages, self.login = f"127.0.0.1:{self.server_port}", {}, None
        self.runtime = Runtime(image=f"{self.host}/org/vllm:v0.36.0")

    def keep(self, kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.pages[f"{kind}/sha256:{files.sha256(content)}"] = content
        return {"digest": f"sha256:{files.sha256(content)}", "size": len(content)}

    def publish(self, architectures=("arm64", "amd64"), layers=LAYERS):
        def one(architecture):
            platform = {"os": "linux", "architecture": architecture}
            own = [self.keep("blobs", each + architecture.encode()) for each in layers]
            return self.keep("manifests", {"config": self.keep("blobs", platform), "layers": own}) | {
                "platform": platform
            }

        digest = self.keep("manifests", {"manifests": list(map(one, architectures))})["digest"]
        self.pages["manifests/v0.36.0"] = self.pages[f"manifests/{digest}"]
        return digest


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetch, "ATTEMPTS", 1)
    with Registry() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_tag_is_locked_to_its_digest_and_the_nodes_layers_are_fetched(registry):
    digest = registry.publish()
    lock.obtain(registry.runtime, "x86_64")
    registry.publish(layers=[b"the tag has moved"])
    locked = lock.obtain(registry.runtime, "x86_64")
    assert images.described(locked)["reference"] == f"{registry.host}/org/vllm@{digest}"
    folder = Path((bundle := images.bundle(locked))["source"])
    [saved] = json.loads((folder / "manifest.json").read_text())
    assert [(folder / name).read_bytes() for name in saved["Layers"]] == [b"the systemamd64", b"vLLMamd64"]
    assert all(files.sha256((folder / each["name"]).read_bytes()) == each["sha256"] for each in bundle["files"])


def test_a_layer_that_is_not_the_locked_one_is_refused(registry):
    registry.publish()
    locked = lock.obtain(registry.runtime, "x86_64")
    registry.pages[f"blobs/sha256:{locked.packages[1].sha256}"] = b"something else"
    with refused("runtime-failed", "SHA-256"):
        images.bundle(locked)


def test_a_private_image_takes_dockers_login(registry, tmp_path):
    digest, login = registry.publish(), base64.b64encode(b"ada:secret").decode()
    registry.login = f"Basic {login}"
    with refused("bad-trial", "needs a login"):
        lock.obtain(registry.runtime, "x86_64")
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry.host: {"auth": login}}}))
    assert lock.obtain(registry.runtime, "x86_64").digest == digest


def test_a_missing_tag_another_machines_image_and_a_path_for_a_digest_are_refused(registry):
    with refused("bad-trial", "no such image or tag"):
        lock.obtain(registry.runtime, "x86_64")
    registry.publish(["arm64"])
    with refused("bad-trial", "it is for arm64, and the nodes are x86_64"):
        lock.obtain(registry.runtime, "x86_64")
    registry.pages["manifests/v0.36.0"] = json.dumps({"config": {"digest": "sha256:../../x", "size": 1}}).encode()
    with refused("runtime-failed", "not an image's manifest"):
        lock.obtain(registry.runtime, "x86_64")
    assert not lock.location(registry.runtime, "x86_64").exists()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("vllm/vllm-openai:v0.36.0", ("docker.io", "vllm/vllm-openai", "v0.36.0", None)),
        ("debian", ("docker.io", "library/debian", "latest", None)),
        ("localhost:5000/a/b", ("localhost:5000", "a/b", "latest", None)),
        (
            f"nvcr.io/nvidia/vllm:26.01-py3@sha256:{'a' * 64}",
            ("nvcr.io", "nvidia/vllm", "26.01-py3", f"sha256:{'a' * 64}"),
        ),
    ],
)
def test_a_name_means_what_it_does_to_docker(name, parts):
    assert image_name.parse(name) == image_name.ImageName(*parts)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        *(
            (f"runtime: {{image: {json.dumps(name)}}}", "not an image's name")
            for name in (
                "",
                "Vllm/Open",
                "--privileged",
                "a/b:$(id)",
                "a/../b",
                "a/b@sha256:12",
                "https://a.io/b",
                "a b",
            )
        ),
        ('runtime: {image: a/b, ray: "2.52.1"}', "remove ray"),
        ("runtime: {image: a/b}\nengine: sglang-kt", "but not sglang-kt"),
        ('runtime: {vllm: "0.36.0"}', "give python"),
    ],
)
def test_a_bad_image_is_refused_as_the_trial_is_read(tmp_path, keys, cause):
    (tmp_path / "mine.yml").write_text(f"model: {{source: org/tiny}}\n{keys}\n")
    with refused("bad-trial", cause):
        trial.load(tmp_path / "mine.yml")
