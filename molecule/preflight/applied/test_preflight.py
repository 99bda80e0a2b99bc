from lab_nodes import RESIDENTS, running_residents


def test_nothing_was_taken_or_stopped(node):
    assert not node.file("/var/lib/sublet/ledger/open").exists
    assert not node.file("/run/sublet").exists
    assert running_residents(node) == RESIDENTS[node.name]
