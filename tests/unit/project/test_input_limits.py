"""Input past its limit is refused unread, and a pipe is not waited for. Huge files here are sparse."""

import os
import subprocess

import pytest
from cli import lab_trial, run
from stand_ins import refused

from sublet.playing import inventory_files, runner
from sublet_node import reading
from sublet_node.serving import logs
from sublet_node.weights import hashing, structure, tensors


def huge(path, start=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(3 << 30)
    return path


def in_little_memory(folder, *words, expect):
    limited = ("bash", "-c", 'ulimit -v 1500000; exec sublet "$@"', "-")
    done = run(*limited, *words, cwd=folder, expect=expect, SUBLET_CACHE=str(folder / "cache"), timeout=120)
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    return folder


def damage(folder):
    return structure.of_checkpoint(os.listdir(folder), lambda name: open(folder / name, "rb"))


@pytest.mark.parametrize(
    ("name", "words", "limit"),
    [
        ("big", "experts.locality --trace big", "1 GiB"),
        ("big", "experts.trace --model . --prompts big", "16 MiB"),
        ("big.yml", "trial.command --trial big.yml", "1 MiB"),
        ("big.yml", "trial.sweep --sweep big.yml", "1 MiB"),
        ("ansible.cfg", "trial.status", "1 MiB"),
        ("run/node/settings.json", "trial.report --run run", "512 MiB"),
    ],
)
def test_a_huge_file_is_bad_input(tmp_path, name, words, limit):
    huge(tmp_path / name)
    assert f"limit of {limit}" in in_little_memory(tmp_path, *words.split(), expect=2)


def test_a_huge_tuning_file_is_refused(tmp_path):
    from sublet import trial
    from sublet.engines.vllm import tuning as vllm_tuning

    tuning = huge(tmp_path / "E=1,N=1,device_name=X.json")
    with refused("bad-trial") as caught:
        vllm_tuning.moe_configs(trial.load(lab_trial(tmp_path, moe_configs=str(tuning))))
    assert "limit of 1 MiB" in str(caught.value)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors.index.json", "tokenizer.json", "added_tokens.json"])
@pytest.mark.parametrize("start", [b"", b'{"a": 1}'])
def test_a_json_file_of_absurd_size_is_damage(model, name, start):
    huge(model / name, start)
    [found] = damage(model)
    assert (found.name, found.kind) == (name, "altered") and "limit of" in found.cause


@pytest.mark.parametrize("name", ["config.json", "tokenizer.model", "special_tokens_map.json", "anything.json"])
def test_a_file_of_zeros_is_damage(model, name):
    (model / name).write_bytes(bytes(4096))
    assert [each[:2] for each in damage(model)] == [(name, "altered")]


def test_json_that_no_engine_reads_may_be_anything_else(model):
    (model / "empty.json").touch()
    huge(model / "trainer_state.json", b'{"step": 1}\n{"step": 2}\n')
    assert damage(model) == []


@pytest.mark.parametrize("name", ["config.json", "model.safetensors.index.json"])
def test_the_plan_reads_neither_a_huge_file_nor_a_pipe(model, name):
    huge(model / name)
    with refused("checkpoint-damaged") as caught:
        tensors.of_folder(str(model))
    assert "limit of" in str(caught.value)
    (model / name).unlink()
    os.mkfifo(model / name)
    with refused("checkpoint-source"):
        tensors.of_folder(str(model))


@pytest.mark.parametrize("read", [hashing.sha256, hashing.git_blob, logs.since_start, logs.from_start])
def test_a_pipe_is_no_file(tmp_path, read):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        read(str(tmp_path / "pipe"))


@pytest.mark.parametrize("name", ["hosts", "hosts.yml"])
def test_a_pipe_in_an_inventory_is_refused(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with refused("bad-inventory"):
        inventory_files.check(tmp_path)


def test_a_damaged_ansible_cfg_is_named(tmp_path, monkeypatch):
    (tmp_path / "ansible.cfg").write_text("inventory = mine\n")
    monkeypatch.chdir(tmp_path)
    with refused("bad-inventory"):
        runner.find_inventory(None)


def test_what_is_read_once_may_come_from_a_pipe_within_limits(tmp_path):
    os.mkfifo(tmp_path / "unwritten")
    assert reading.file_or_pipe(tmp_path / "unwritten", 10) == b""

    def read(line, seconds=60):
        with subprocess.Popen(["sh", "-c", line], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            return reading.file_or_pipe(f"/dev/fd/{writer.stdout.fileno()}", 1000, seconds)

    assert read("echo a; sleep 0.1; echo b") == b"a\nb\n"
    with pytest.raises(OSError, match="limit of 1000 bytes"):
        read("yes")
    with pytest.raises(OSError, match="did not end"):
        read("cat", 0.2)


@pytest.mark.parametrize("name", ["SHA256SUMS", "../model.sha256", "config.json"])
def test_verify_reads_no_huge_list_or_configuration(model, name):
    huge(model / name)
    assert "limit of 32 MiB" in in_little_memory(model.parent, "checkpoint.verify", "--path", model, expect=1)


def test_a_huge_lock_is_refused(tmp_path):
    from sublet import trial
    from sublet.runtime import lock

    runtime = trial.load(lab_trial(tmp_path)).runtime.model_copy(update={"lock": huge(tmp_path / "lock.json")})
    with refused("bad-trial", "limit of 16 MiB"):
        lock.obtain(runtime, "x86_64")
