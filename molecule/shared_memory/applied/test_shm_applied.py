from lab_nodes import ledger, shm_mib


def test_it_has_grown_and_its_old_size_is_recorded(node):
    others = int(node.check_output("df --output=used -m /dev/shm | tail -n 1"))  # Podman keeps its locks there.
    assert shm_mib(node) == others + 256 + 1024
    [entry] = [each for each in ledger(node)["entries"] if each["kind"] == "mount" and each["status"] == "open"]
    assert entry["before"] == {"size": 64 << 20}
