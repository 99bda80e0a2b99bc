"""`ssh -G` only prints settings, so nothing here connects."""

import shlex

import pytest

from sublet.playing import ssh


@pytest.fixture
def options(tmp_path):
    path = tmp_path / "ssh config"
    path.write_text("Host node-a\n  HostName a.invalid\n  User ada\n  Port 2200\n  IdentityFile /keys/one\n")
    return ["-F", str(path)]


def proxy(options):
    return ssh.proxy_command(ssh.settings_of(options, "node-a"), options, "node-a")


def test_ansibles_arguments_lie_over_the_users_config(options):
    settings = ssh.settings_of([*options, "-l", "ops", "-o", "IdentityFile=/keys/two"], "node-a")
    assert (settings["hostname"], settings["port"], settings["user"]) == (["a.invalid"], ["2200"], ["ops"])
    assert settings["identityfile"] == ["/keys/two", "/keys/one"]


def test_direct_connection_has_no_proxy(options):
    assert proxy(options) is None


@pytest.mark.parametrize(("jumps", "hops"), [("", []), ("one.invalid,two.invalid,", ["-J", "one.invalid,two.invalid"])])
def test_jump_hosts_become_a_command_with_the_same_config(options, jumps, hops):
    command = shlex.split(proxy([*options, "-J", f"{jumps}me@gate.invalid:2022"]))
    assert command == ["ssh", *options, *hops, "-W", "[a.invalid]:2200", "ssh://me@gate.invalid:2022"]


def test_proxy_commands_tokens_are_filled_in(options):
    assert proxy([*options, "-o", "ProxyCommand=relay %r@%h:%p %n 100%%h"]) == "relay ada@a.invalid:2200 node-a 100%h"
