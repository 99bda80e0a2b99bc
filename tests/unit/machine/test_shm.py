from hypothesis import given
from hypothesis import strategies as st
from stand_ins import ids

from sublet_node import system
from sublet_node.machine import shm

MIB, GIB = 1 << 20, 1 << 30
SIZES = st.integers(0, 1 << 20).map(lambda pages: pages * 17 * 4096)


def test_small_mount_grows_beside_its_other_users():
    assert shm.wanted_size(4 * GIB, 64 * MIB, 54 * MIB, False) == 10 * MIB + 4 * GIB + 2 * shm.MARGIN


def test_mount_with_room_is_left_alone():
    assert shm.wanted_size(4 * GIB, 64 * GIB, 5 * GIB, False) == 64 * GIB


@given(store=SIZES, used=SIZES, free=SIZES)
def test_size_fits_the_store_never_shrinks_and_then_holds(store, used, free):
    wanted = shm.wanted_size(store, used + free, free, False)
    assert wanted >= used + max(free, store + shm.MARGIN)
    assert shm.wanted_size(store, wanted, wanted - used, False) == wanted
    assert shm.wanted_size(store, wanted, wanted - used - store, True) == wanted


def test_store_that_ram_cannot_back_is_a_finding_unless_it_is_live(monkeypatch):
    monkeypatch.setattr(system, "available_ram", lambda: 4 * GIB)
    assert ids(shm.ram_findings(4 * GIB, False)) == ["ram-short"]
    assert shm.ram_findings(4 * GIB, True) == shm.ram_findings(3 * GIB, False) == []
