def test_nothing_of_the_loan_is_left_but_its_record(node):
    assert node.check_output("find /etc /run -name 'sublet*'") == ""
    assert sorted(node.file("/var/lib/sublet").listdir()) == ["ledger", "logs"]
    assert not node.file("/var/lib/sublet/ledger/open").exists
    assert not node.user("sublet").exists
    assert not node.group("sublet-loan").exists


def test_the_owners_user_stays(node_a):
    assert node_a.user("vllm").uid == 900
