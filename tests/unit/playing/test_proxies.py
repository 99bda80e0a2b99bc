"""macOS's way of finding proxies, played here: the variables, or else the system."""

import os
import urllib.request

import pytest

from sublet.playing import proxies, runner


@pytest.fixture
def system(monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")})
    monkeypatch.setattr(urllib.request, "getproxies", lambda: urllib.request.getproxies_environment() or of_system)
    return (of_system := {})


@pytest.mark.parametrize(
    ("own", "of_system", "seen"),
    [
        ({}, {}, {"no": "*"}),
        ({"no_proxy": ""}, {}, {"no": "*"}),
        ({}, {"https": "http://office.invalid:3128"}, {"https": "http://office.invalid:3128"}),
        ({"HTTPS_PROXY": "http://own.invalid"}, {"https": "http://office.invalid"}, {"https": "http://own.invalid"}),
    ],
)
def test_a_worker_finds_the_proxies_in_its_variables_and_so_never_asks_the_system(system, own, of_system, seen):
    system.update(of_system)
    os.environ.update(own)
    os.environ.update(runner._environment())
    proxies.never_ask()
    assert urllib.request.getproxies_environment() == seen


def test_nor_does_a_worker_of_a_plain_playbook(system):
    proxies.never_ask()
    assert urllib.request.getproxies_environment() == {"no": "*"}
