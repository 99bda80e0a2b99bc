from lab_nodes import ledger


def test_the_sampler_is_gone_and_its_samples_stay(node):
    assert node.run("pgrep -f 'sample[.]py|nvidia-sm[i]'").stdout == ""
    assert node.run("ls /run/sublet/sample.py /run/systemd/system/sublet-telemetry.service").stdout == ""
    assert node.file(f"/var/lib/sublet/logs/{ledger(node)['loan']['id']}/telemetry.jsonl").size > 0
