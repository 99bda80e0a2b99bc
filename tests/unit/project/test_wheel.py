"""The only tests here that need a package index: for the build backend, and to install the wheel."""

import sys
import zipfile

import pytest
from cli import ROOT, installed, invoke, run

SHIPPED = ("roles", "playbooks", "plugins", "runbooks", "docs", "lab", "inventory", "trials")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    out = tmp_path_factory.mktemp("wheel")
    options = ["--system-certs", "--python", sys.executable, "--cache-dir", out / "cache", "--out-dir", out]
    run("uv", "build", "--wheel", *options)
    with zipfile.ZipFile(next(out.glob("*.whl"))) as archive:
        yield archive


def sources(folder):
    found = (ROOT / folder).rglob("*")
    return {path.relative_to(ROOT).as_posix() for path in found if path.is_file() and "__pycache__" not in path.parts}


@pytest.mark.parametrize("folder", SHIPPED)
def test_folder_is_carried_with_its_layout_unchanged(wheel, folder):
    carried = {
        name.removeprefix("sublet/home/") for name in wheel.namelist() if name.startswith(f"sublet/home/{folder}/")
    }
    assert carried == sources(folder)
    assert carried


def test_configuration_and_the_labs_own_metadata_are_carried(wheel):
    assert wheel.read("sublet/home/ansible.cfg") == (ROOT / "ansible.cfg").read_bytes()
    assert "sublet/home/lab/image/opt/lab/kernels/lab_kernels-1.dist-info/entry_points.txt" in wheel.namelist()


def test_labs_programs_stay_executable(wheel):
    executable = {name for name in sources("lab") if wheel.getinfo(f"sublet/home/{name}").external_attr >> 16 & 0o100}
    assert executable == {name for name in sources("lab") if (ROOT / name).stat().st_mode & 0o100}
    assert {"lab/fleet", "lab/build-image", "lab/image/usr/local/bin/nvidia-smi"} <= executable


def test_unpacked_wheel_finds_its_own_home_and_node_code(wheel, tmp_path):
    wheel.extractall(tmp_path)
    script = "import sublet, sublet_node; print(sublet.home()); print(sublet_node.__path__[0])"
    # -S keeps the checkout's own editable install out of reach.
    done = run(sys.executable, "-S", "-c", script, cwd=tmp_path, PYTHONPATH="")
    home = tmp_path.resolve() / "sublet/home"
    assert done.stdout.splitlines() == [str(home), str(home / "plugins/module_utils/sublet_node")]


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return installed(tmp_path_factory.mktemp("wheel"), wheel.filename)


def test_the_installed_command_has_every_task_and_completes_them(programs, tmp_path):
    assert run(programs / "sublet", "--complete", cwd=tmp_path).stdout == invoke("--complete").stdout
    script = """source <(sublet --print-completion-script bash)
        COMP_WORDS=(sublet trial.bringup --ke); _complete_sublet sublet --ke; echo "${COMPREPLY[@]}" """
    assert run("bash", "-c", script, cwd=tmp_path, PATH=f"{programs}:/usr/bin:/bin").stdout == "--keep\n"


def test_plain_ansible_in_a_new_site_reaches_its_machines_and_our_roles(programs, tmp_path):
    (site := tmp_path / "my sïte").mkdir()
    said = run(programs / "sublet", "site.init", "--hosts", "gpu1,gpu2", cwd=site).stdout
    assert said.endswith("Next: sublet site.discover\n")
    (site / "mine.yml").write_text("- {hosts: head, roles: [shared_memory]}")
    playbooks = ("playbooks/restore_services.yml", "mine.yml")
    listed = run(programs / "ansible-playbook", "--list-hosts", "--list-tasks", *playbooks, cwd=site).stdout
    assert all(each in listed for each in ("gpu2", "lease : restore", "shared_memory : "))


def test_an_ansible_cfg_that_is_there_is_kept_and_our_roles_are_found_all_the_same(programs, tmp_path):
    (tmp_path / "ansible.cfg").write_text(theirs := "[defaults]\nroles_path = theirs\n")
    said = run(programs / "sublet", "site.init", cwd=tmp_path).stdout
    lab = said.partition("--inventory ")[2].strip()
    assert "vllm serve" in run(programs / "sublet", "trial.command", "--inventory", lab, cwd=tmp_path).stdout
    assert (tmp_path / "ansible.cfg").read_text() == theirs
