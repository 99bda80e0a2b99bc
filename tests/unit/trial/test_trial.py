import pytest
from cli import ROOT, lab_trial
from stand_ins import refused

from sublet import trial

MODEL = "model: {source: org/tiny}\n"
RUNTIME = 'runtime: {python: "3.12.3", ray: "2.52.1", vllm: "0.19.1"}\n'
BASE = MODEL + RUNTIME
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "mine.yml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return trial.load(path)

    return load


@pytest.mark.parametrize("name", ["lab", "qwen3.5-397b"])
def test_shipped_trial_loads_by_name_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded = trial.load(trial.find(name))
    assert loaded.flags()["pipeline-parallel-size"] == 3
    assert loaded.runtime.lock == (ROOT / f"trials/locks/{name}.json").resolve()


def test_sites_own_trial_comes_before_a_sample(tmp_path, monkeypatch):
    (tmp_path / "trials").mkdir()
    (tmp_path / "trials/lab.yml").write_text(BASE)
    monkeypatch.chdir(tmp_path)
    assert trial.find("lab") == (tmp_path / "trials/lab.yml").resolve()


@pytest.mark.parametrize("name", ["qwen", "~models/big.yml", "x" * 300], ids=["unknown", "no-such-user", "too-long"])
def test_trial_that_is_not_there_is_refused_with_the_known_ones(name):
    with refused("bad-trial", "qwen3.5-397b"):
        trial.find(name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must hold keys"),
        ("- a list\n", "must hold keys"),
        (b"\x80\x81", "cannot be read"),
        (BASE + "serve:\n\tport: 1\n", "line 4"),
        (BASE + "pathces: []\n", "did you mean patches?"),
        ("model: {source: a/b, revison: x}\n" + RUNTIME, "did you mean revision?"),
        (BASE + "lease: 1h\nlease: 2h\n", "line 4: lease is given twice"),
        (BASE + "serve: {max-model-len: 1, max_model_len: 2}\n", "max-model-len is given twice"),
        (BASE + "serve: {tp: 1, tensor-parallel-size: 2}\n", "tensor-parallel-size is given twice"),
        (
            BASE.replace('"3.12.3"', "3.10"),
            "runtime.python: give the exact release in quotes, like \"3.12.3\", not '3.10'",
        ),
        (BASE + "serve:\n\tpp: 2\n", "replace the tab"),
        (BASE + "serve:\n  pp:\u00a02\n  tp: 1\n", "no-break space"),
        (BASE + "#" * (1 << 20), "limit of 1 MiB"),
        (BASE + ALIAS_BOMB, "limit of 50,000 values"),
        (BASE + "serve: &loop {more: *loop}\n", "*loop, inside its own anchor"),
        (BASE + "serve: " + "[" * 60 + "]" * 60, "limit of 50 levels"),
        (BASE + "serve: " + "[" * 5000, "nest"),
        (BASE + "object-store: 1GiB\nobject_store: 2GiB\n", "object_store is given twice"),
        (BASE + "serve: {pp: 3}\nlayer_split: [30, 30]\n", "each of 3 stages"),
        (BASE.replace('"3.12.3"', '"3.12"'), "exact release"),
        (MODEL, "runtime: this key is needed"),
        (BASE.replace(MODEL, "model: org/name\n"), "model: give keys under it, each as `name: value`, not 'org/name'"),
        (BASE + "layer_split: 3\n", "layer_split: give a list, such as [a, b], not 3"),
        (BASE + "format: 2\n", "format"),
        (BASE + "patches: [offload]\n", "offload-hybrid-kv"),
        (BASE + "waive: [loan-held]\n", "'loan-held' is not one of"),
        (BASE + "serve: {port: 70000}\n", "port must be"),
        (BASE + "serve: {pp: true}\n", "pipeline-parallel-size must be"),
        (BASE + "serve: {gpu-memory-utilization: 92}\n", "at most 1"),
        (BASE + "serve: {distributed-executor-backend: mp}\n", "must be ray"),
        (BASE + "serve: {model: org/other}\n", "org/other"),
        (BASE + "serve: {config: more.yml}\n", "config is not supported"),
        (BASE + "serve: {max model len: 1}\n", "not a flag name"),
        (BASE + "serve: {host: [0.0.0.0]}\napi_key_file: key\n", "host needs a name"),
        (BASE + "lease: 24\n", "lease: 24 is not a duration"),
        (BASE + "lease: 18:30\n", 'in quotes, like "18:30"'),
        (BASE + "lease: 90\n", 'a duration like "90m"'),
        (BASE + "lease:\n", "lease: give a duration"),
        (BASE + "start_timeout: none\n", "not a duration"),
        (BASE + "object_store: 1MiB\n", "object_store"),
        ("model: {source: a/b/c}\n" + RUNTIME, "neither a folder nor a hub id"),
        ("model: {source: ~models/big}\n" + RUNTIME, "model.source"),
        (BASE.replace('1"}', '1", packages: ["x @ file:///x.whl"]}'), "not a wheel's whole name"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_file_is_refused_with_its_cause(load, text, cause):
    with refused("bad-trial", "mine.yml", cause):
        load(text)


def test_every_mistake_is_reported_at_once(load):
    with refused("bad-trial") as caught:
        load(BASE + "lease: soon\npatches: [x]\nserve: {port: 0}\n")
    assert len(caught.value.findings) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_from_a_windows_editor_loads(load, encoding):
    assert load(BASE.replace("\n", "\r\n").encode(encoding)) == load(BASE)


def test_pasted_vllm_config_is_spelt_one_way(load):
    pasted = "{model: org/tiny, max_model_len: 64, --enforce-eager: true, -tp: 2, pp: 3, hf_overrides.rope_theta: 5}"
    assert load(f"{BASE}serve: {pasted}\n").flags() == {
        "served-model-name": "org/tiny",
        "host": "127.0.0.1",
        "port": 8000,
        "distributed-executor-backend": "ray",
        "max-model-len": 64,
        "enforce-eager": True,
        "tensor-parallel-size": 2,
        "pipeline-parallel-size": 3,
        "hf-overrides.rope_theta": 5,
    }


def test_dashes_and_units(load):
    loaded = load(BASE + "object-store: 2 GiB\nstart-timeout: 1h30m\nserve: {cpu_offload_gb: 64GiB}\n")
    assert (loaded.object_store, loaded.start_timeout, loaded.flags()["cpu-offload-gb"]) == (2 << 30, "1h30m", 64)


def test_an_offload_in_quotes_is_a_number(load):
    assert load(BASE + 'serve: {cpu-offload-gb: "64"}\n').flags()["cpu-offload-gb"] == 64


def test_smoke_flags_lie_over_the_trials(load):
    loaded = load(BASE + "serve: {pp: 3, max-num-seqs: 4}\nsmoke: {serve: {pp: 2}}\n")
    assert loaded.flags(smoke=True) == loaded.flags() | {"pipeline-parallel-size": 2}
    assert loaded.flags()["pipeline-parallel-size"] == 3


@pytest.mark.parametrize("place", ["serve: {%s: hunter2}", "smoke: {serve: {%s: hunter2}}"])
@pytest.mark.parametrize("flag", ["api-key", "--api_key", "hf-token"])
def test_secret_flag_is_refused_without_repeating_it(load, place, flag):
    with refused("bad-trial", "process list") as caught:
        load(BASE + place % flag)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("text", ["serve: {host: 0.0.0.0}", "serve: {host: '::'}", "smoke: {serve: {host: node-a}}"])
def test_host_beyond_loopback_needs_a_key(load, text, tmp_path):
    with refused("bad-trial", "api_key_file is required"):
        load(BASE + text)
    (tmp_path / "key").write_text("hunter2\n")
    assert load(f"{BASE}{text}\napi_key_file: key").api_key_file == (tmp_path / "key").resolve()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "::1"])
def test_loopback_needs_no_key(load, host):
    assert load(f"{BASE}serve: {{host: '{host}'}}").flags()["host"] == host


@pytest.mark.parametrize("written", ['"18:30"', "08:00", "6pm", "none", "2027-01-31 08:00", "2027-01-31 08:00:00"])
def test_lease_may_be_a_clock_time(load, written):
    assert load(f"{BASE}lease: {written}\n").lease == written.strip('"')


@pytest.mark.parametrize("text", ["", "10", "-1h", "0s", "2w", "400d", "1h30"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="is not"):
        trial.seconds(text)


def test_source_is_a_folder_beside_the_trial_or_else_a_hub_id(load, tmp_path):
    assert not load(BASE).model.is_folder
    (tmp_path / "org/tiny").mkdir(parents=True)
    loaded = load(BASE)
    assert loaded.model.source == str((tmp_path / "org/tiny").resolve())
    assert loaded.flags()["served-model-name"] == "tiny"
    assert load("model: {source: ./not-here-yet}\n" + RUNTIME).model.is_folder


def test_quoted_numbers_are_read_as_vllm_reads_them(tmp_path):
    quoted = {"pipeline-parallel-size": "3", "port": "8100", "gpu-memory-utilization": "0.5"}
    flags = trial.load(lab_trial(tmp_path, serve=quoted)).flags()
    assert [flags[name] for name in quoted] == [3, 8100, 0.5]


@pytest.mark.parametrize("day", ["04/05/2026", "29.04.2026", "20260429", "0"])
def test_a_date_is_never_guessed(load, day):
    with refused("bad-trial", "as_of", "YYYY-MM-DD"):
        load(BASE.replace('"0.19.1"', f'"0.19.1", as_of: {day}'))
