import json
import os
import subprocess

import launched
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sublet.engines import serve_flags
from sublet.engines.vllm import patching, running
from sublet_node import layout

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from(list("'\"$`\\\n {}*#;-")))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"enforce-eager": True}, ["--enforce-eager"]),
        ({"enable-prefix-caching": False}, ["--no-enable-prefix-caching"]),
        ({"no-enable-prefix-caching": False, "disable-log-stats": False, "seed": None, "middleware": []}, []),
        ({"seed": 0, "cpu-offload-gb": 1}, ["--seed", "0", "--cpu-offload-gb", "1"]),
        ({"cpu-offload-params": ["a", "b"]}, ["--cpu-offload-params", "a", "b"]),
        ({"hf-overrides": {"on": False}}, ["--hf-overrides", '{"on": false}']),
        ({"lora-modules": [{"name": "a"}]}, ["--lora-modules", '{"name": "a"}']),
    ],
)
def test_flags_become_arguments(flags, words):
    assert serve_flags.arguments(flags) == words


def test_gpus_needed_is_the_product_of_the_parallel_sizes():
    assert serve_flags.gpus_needed({}) == 1
    assert (
        serve_flags.gpus_needed({"tensor-parallel-size": 2, "pipeline-parallel-size": 3, "data-parallel-size": 2}) == 12
    )


@pytest.mark.parametrize(("bound", "reached"), [("0.0.0.0", "127.0.0.1"), ("::", "::1"), ("node-a", "node-a")])
def test_endpoint_is_an_address_that_a_client_can_use(bound, reached):
    flags = {"host": bound, "port": 9, "served-model-name": ["first", "second"]}
    assert serve_flags.endpoint(flags) == {"host": reached, "port": 9, "model": "first"}


@pytest.fixture
def run_serve_script(sandbox, program):
    """Renders the role's own template, and gives what a stand-in vllm received: its job settings, then its words."""
    program("vllm", r'''printf '%s\0' "${RAY_JOB_CONFIG_JSON_ENV_VAR-}" "$@"''')
    (sandbox / "env.sh").touch()

    def run(flags, patches=()):
        process = {"argv": running.command(flags), "env": patching.driver_environment(patches), "beacon": None}
        script = launched.render(
            "model_server/templates/serve.sh.j2",
            sublet_trial={"name": "demo", "container": None},
            sublet_host={"user": "sublet", "is_head": True},
            __model_server_run={"endpoint": {"has_key": False}},
            __model_server_process=process | {"script": "serve.sh", "source": str(sandbox / "env.sh")},
        )
        variables = {"PATH": str(sandbox / "bin"), "HOME": str(sandbox)}
        done = subprocess.run(["sh"], input=script.encode(), env=variables, capture_output=True, check=True)
        return done.stdout.decode().split("\0")[:-1]

    return run


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=TEXT, items=st.lists(TEXT, min_size=1, max_size=3), table=st.dictionaries(TEXT, TEXT, max_size=2))
@example(text="{{ messages }} $HOME 'it''s'\n", items=["", "--", "*"], table={'"': "\\"})
def test_any_value_reaches_vllm_unchanged(run_serve_script, text, items, table):
    _, *words, last = run_serve_script({"one": text, "many": items, "table": table})
    one = [f"--one={text}"] if text.startswith("-") and not text[1:].isdecimal() else ["--one", text]
    assert words == ["serve", layout.MODEL, *one, "--many", *items, "--table"]
    assert json.loads(last) == table


def test_job_settings_reach_vllm_with_pythonpath_left_for_ray_to_expand(run_serve_script):
    assert run_serve_script({})[0] == ""
    variables = json.loads(run_serve_script({}, ["offload-hybrid-kv"])[0])["runtime_env"]["env_vars"]
    assert variables["SUBLET_ALLOW_HYBRID_OFFLOAD"] == "1"
    assert variables["PYTHONPATH"].split(os.pathsep) == [layout.HOOK, "${PYTHONPATH}"]
