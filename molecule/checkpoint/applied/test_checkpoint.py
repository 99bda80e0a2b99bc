import json
import re

STORE = "/data/molecule-weights"
PUBLISHED = "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"


def test_every_gpu_node_has_the_published_weights_at_a_recorded_commit(gpu_node):
    record = json.loads(gpu_node.check_output(f"cat {STORE}/checkpoints/*.json"))
    assert re.fullmatch("[0-9a-f]{40}", record["commit"])
    assert f"{PUBLISHED}  model.safetensors" in gpu_node.file(f"{record['path']}.sha256").content_string
    checked = gpu_node.check_output(
        "cd %s && runuser -u nobody -- sha256sum -c %s.sha256", record["path"], record["path"]
    )
    assert checked.count(": OK") == len(record["files"])


def test_a_node_without_gpus_has_none(node_c):
    assert not node_c.file(STORE).exists
