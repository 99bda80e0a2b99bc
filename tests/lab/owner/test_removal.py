"""site.remove, on a store that the test fills for itself."""

import pytest
from cli import ids

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-b")]
STORE = "/data/removable"
TRACES = f"find /etc /run /usr/local /var -xdev -name '*sublet*'; find {STORE} -maxdepth 2"


def test_nothing_is_left_but_what_is_someone_elses(rig, node_b):
    lent = rig(["node-b"])
    file = lent.inventory / "host_vars/node-b.yml"
    file.write_text(file.read_text().replace("/data/trials", STORE))
    try:
        lent.bringup()
        assert ids(lent.json("site.remove", "--yes", expect=1)) == [("node-b", "loan-held")]
        lent.invoke("trial.teardown")
        node_b.check_output(f"touch {STORE}/theirs")
        before = node_b.run(TRACES).stdout
        assert "would remove" in lent.invoke("site.remove", "--check").stdout
        lent.invoke("site.remove", expect=2)
        assert node_b.run(TRACES).stdout == before

        [weights] = lent.json("site.remove", "--yes")["nodes"]["node-b"]["weights"]
        assert node_b.file(f"{weights['path']}/config.json").exists
        lent.invoke("site.remove", "--yes", "--weights", "delete")
        assert node_b.run(TRACES).stdout.split() == [STORE, f"{STORE}/theirs"]
    finally:
        node_b.check_output(f"/var/lib/sublet/sublet-node give-back --now; rm -rf {STORE}")
