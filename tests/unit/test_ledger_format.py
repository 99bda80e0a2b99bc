"""A loan opened by an earlier release must be given back by this one. Add fixtures; never edit one."""

import os
import shutil
from pathlib import Path

from sublet_node import layout, ledger, system, undo

FIXTURES = Path(__file__).parent / "fixtures"


def test_current_format_has_a_fixture():
    assert (FIXTURES / f"ledger-format-{ledger.FORMAT}" / "ledger.json").is_file()


def test_format_1_opens_and_is_undone(tmp_path, systemd, program, monkeypatch):
    root = tmp_path.resolve()
    file = shutil.copytree(FIXTURES / "ledger-format-1", Path(layout.LEDGER, "open")) / "ledger.json"
    text = file.read_text().replace("@ROOT@", str(root))
    file.write_text(text.replace('"@UID@"', str(os.geteuid())).replace('"@GID@"', str(os.getegid())))
    (root / "module.txt").write_text("x = 2\n")
    (root / "ours").mkdir()
    (root / "undone-earlier").touch()
    systemd.add("stt.service", "inactive")
    systemd.add("sublet-server.service")
    program("mount", f'echo "$@" > {root}/mounted')
    monkeypatch.setattr(system, "space", lambda _: (1 << 30, 1 << 30))

    assert ledger.read().summary()["paused"] == ["stt.service"]
    outcome = undo.undo()

    assert (outcome.findings, outcome.released) == ([], True)
    assert systemd.actions == ["stop sublet-server.service", "start stt.service"]
    assert sorted(path.name for path in root.iterdir()) == ["module.txt", "mounted", "undone-earlier"]
    restored = root / "module.txt"
    assert (restored.read_text(), restored.stat().st_mode, restored.stat().st_mtime) == ("x = 1\n", 0o100640, 1.5e9)
    assert (root / "mounted").read_text() == f"-o remount,size=67108864 {root}/shm\n"
    assert ledger.last_closed().loan["ending"] == "given back by the operator"
