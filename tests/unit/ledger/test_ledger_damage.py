"""The ledger and its copy in /run, cut short, flipped, zeroed or deleted."""

import os
from pathlib import Path

import pytest
from faults import examples
from hypothesis import assume, given
from hypothesis import strategies as st
from stand_ins import LOAN, events, ids, ledger_path, path_entry, pause, record, refused, take, timer_files

from sublet_node import layout
from sublet_node.findings import Refusal
from sublet_node.lease import tick
from sublet_node.ledger import ledger, undo
from sublet_node.residents import residents

PLACES = st.integers(0, 999)  # in thousandths, since the paths in a ledger differ from run to run
DAMAGE = st.one_of(
    st.tuples(st.just("cut"), PLACES),
    st.tuples(st.just("flip"), st.lists(st.tuples(PLACES, st.integers(0, 7)), min_size=1, max_size=3)),
    st.tuples(st.just("zero"), PLACES, st.sampled_from([1, 16, 512, 4096])),
    st.just(("delete",)),
)
SERVER = {"kind": "unit", "phase": "stop", "name": layout.SERVER_UNIT, "state": "stopped"}


def damage(path, how, *where):
    content = bytearray(path.read_bytes())
    if how == "delete":
        return path.unlink()
    if how == "flip":
        for place, bit in where[0]:
            content[len(content) * place // 1000] ^= 1 << bit
    else:
        start = len(content) * where[0] // 1000
        content[start:] = b"" if how == "cut" else bytes(where[1]) + content[start + where[1] :]
    path.write_bytes(content)


def copies():
    return [ledger_path(), Path(layout.LEDGER_COPY)]


def rewrite(change, paths=None):
    for path in paths or copies():
        text = path.read_text()
        assert change(text) != text
        path.write_text(change(text))


def without(*words):
    """Spoils the lines that have all these words."""
    return lambda text: "\n".join("?" if all(w in line for w in words) else line for line in text.split("\n"))


def read_unless_later():
    try:
        return ledger.read()
    except Refusal as refusal:
        assert "its format is" in str(refusal)
        return assume(False)


def content_of(entries):
    return [{key: value for key, value in entry.items() if key != "number"} for entry in entries]


@pytest.fixture
def lend(afresh, systemd):
    def lend():
        tree = afresh()
        (tree / "edited").write_text("theirs")
        systemd.add("stt.service")
        systemd.add(layout.SERVER_UNIT)
        take(residents=residents.health([{"name": "stt"}]))
        pause({"name": "stt"})
        record(path_entry(tree / "edited"), path_entry(tree / "made"), SERVER)
        for name in ("edited", "made"):
            (tree / name).write_text("ours")
        return tree

    return lend


@pytest.fixture
def mended(lend):
    """Puts both copies back, and says what they hold."""
    lend()
    whole = ledger_path().read_bytes()

    def mend():
        for path in copies():
            path.write_bytes(whole)
        return ledger.read()

    return mend


@examples(30)
@given(which=st.integers(0, 1), harm=DAMAGE)
def test_one_whole_copy_gives_every_entry(mended, which, harm):
    written = mended()
    damage(copies()[which], *harm)
    book = read_unless_later()
    assert (book.entries, book.loan.get("damage")) == (written.entries, None)


@examples(30)
@given(first=DAMAGE, second=DAMAGE)
def test_reading_guesses_only_what_is_safe_and_admits_any_loss(mended, first, second):
    written = content_of(mended().entries)
    for path, harm in zip(copies(), (first, second), strict=True):
        damage(path, *harm)
    book = read_unless_later()
    read = content_of(book.entries)
    guessed = {Path(entry["name"]).name for entry in read if entry not in written}
    assert {name for name in guessed if "sublet" not in name} <= {"work", "reload systemd", "stt.service"}
    assert read == written or "lost" in book.summary()["damage"]


@examples(10)
@given(first=DAMAGE, second=st.none() | DAMAGE)
def test_what_is_readable_is_undone_and_any_loss_is_reported(lend, systemd, first, second):
    tree = lend()
    for path, harm in zip(copies(), (first, second or first), strict=True):
        damage(path, *harm)
    book = read_unless_later()
    outcome = undo.undo()
    assert (ids(outcome.findings), outcome.released) == (["ledger-unreadable"] * ("damage" in book.loan), True)
    readable = {Path(entry["name"]).name for entry in book.entries}
    assert (tree / "edited").read_text() == ("theirs" if "edited" in readable else "ours")
    assert (tree / "made").exists() == ("made" not in readable)
    assert (systemd.state("stt.service"), systemd.state(layout.SERVER_UNIT)) == ("active", "inactive")
    assert timer_files() == []


@pytest.mark.parametrize(
    ("sound", "flipped"),
    [('"deadline": 1', '"deadline": 9'), (LOAN, LOAN[:-1] + "3"), ("first-boot", "first-boos"), ("taken", "takeo")],
    ids=["deadline", "id", "boot", "event"],
)
def test_whole_copy_wins_over_a_flipped_bit_outside_the_entries(mended, sound, flipped):
    written = mended()
    rewrite(lambda text: text.replace(sound, flipped), [ledger_path()])
    assert ledger.read().data == written.data


@pytest.mark.parametrize("which", [0, 1], ids=["ledger", "copy"])
def test_whole_copy_wins_over_a_flipped_format_number(mended, which):
    written = mended()
    rewrite(lambda text: text.replace(f'"format": {ledger.FORMAT}', '"format": 7'), [copies()[which]])
    assert ledger.read().data == written.data


def test_entry_that_now_names_another_file_is_not_undone(lend):
    tree = lend()
    (tree / "mode").write_text("theirs")
    rewrite(lambda text: text.replace('/made"', '/mode"'))
    [finding] = undo.undo().findings
    assert "lost: 1 of its" in finding.message
    assert (tree / "mode").exists()


def test_two_damaged_copies_make_one_whole(mended):
    written = mended()
    rewrite(without("/made"), copies()[:1])
    rewrite(without("/edited"), copies()[1:])
    assert ledger.read().data == written.data


def test_timer_mends_the_ledger_from_its_copy_and_keeps_the_loan(lend):
    lend()
    ledger_path().write_text("rot")
    assert tick.tick() is None
    os.unlink(layout.LEDGER_COPY)
    assert (ledger.read().needs_mending, events()[-1]) == (False, "its ledger was damaged; nothing was lost")
    assert ledger_path().with_name("ledger.damaged").read_text() == "rot"


def test_loan_that_has_lost_entries_takes_no_more_and_is_ended_by_the_timer(lend):
    tree = lend()
    rewrite(without("/made"))
    with refused("loan-held", "damaged"):
        record(path_entry(tree / "more"))
    outcome = tick.tick()
    assert (outcome.released, "ledger is damaged" in outcome.ending) == (True, True)


def test_node_with_no_record_at_all_is_still_released(lend, systemd):
    lend()
    for path in (*copies(), ledger_path().with_name("start.json")):
        path.unlink()
    outcome = tick.tick()
    assert (ids(outcome.findings), outcome.released, timer_files()) == (["ledger-unreadable"], True, [])
    assert systemd.start("stt.service")


def test_lost_entry_is_guessed_even_if_an_earlier_one_like_it_was_undone(lend, systemd):
    lend()
    undo.undo(["stop"])
    record(SERVER)
    systemd.add(layout.SERVER_UNIT)
    rewrite(without(layout.SERVER_UNIT, '"open"'))
    undo.undo()
    assert systemd.state(layout.SERVER_UNIT) == "inactive"


def test_copy_left_by_another_loan_is_ignored(mended):
    written = mended()
    rewrite(lambda text: text.replace(LOAN, "1-other").replace('"serial": ', '"serial": 9'), copies()[1:])
    assert ledger.read().data == written.data
