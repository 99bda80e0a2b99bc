import json

from lab_nodes import RESIDENTS, is_active, ledger


def test_the_ledger_is_roots_alone_and_has_the_starting_state(node):
    folder = node.file("/var/lib/sublet/ledger")
    assert (folder.user, folder.mode) == ("root", 0o700)
    book = ledger(node)
    assert book["format"] == 3
    assert book["loan"]["deadline"] - book["loan"]["opened"] in range(7190, 7202)
    found = {each["name"]: each["state"] for each in book["loan"]["baseline"]["residents"]}
    assert found == dict.fromkeys(RESIDENTS[node.name], "healthy")


def test_every_node_is_in_the_same_loan(node_a, node_b, node_c):
    assert len({ledger(each)["loan"]["id"] for each in (node_a, node_b, node_c)}) == 1


def test_the_timer_is_armed_and_the_node_has_its_own_command(node):
    assert is_active(node, "sublet-lease.timer")
    assert json.loads(node.check_output("/var/lib/sublet/sublet-node status"))["trial"] == "lab"


def test_a_missing_serving_user_is_made_as_a_system_user(node_b):
    assert 0 < node_b.user("sublet").uid < 1000
