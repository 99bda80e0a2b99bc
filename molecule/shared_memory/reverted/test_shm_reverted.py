from lab_nodes import shm_mib


def test_it_has_its_old_size(node):
    assert shm_mib(node) == 64
