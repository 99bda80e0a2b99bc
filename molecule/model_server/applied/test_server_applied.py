import json

ASK = "curl --silent http://127.0.0.1:8000/v1/completions --json %s --header %s"
QUESTION = json.dumps({"prompt": "The capital of France is", "max_tokens": 2, "temperature": 0})


def test_it_answers_with_the_key_and_not_without(node_a):
    answer = json.loads(node_a.check_output(ASK, QUESTION, "Authorization: Bearer molecule-api-key"))
    assert answer["choices"][0]["text"] == " Paris."
    assert json.loads(node_a.check_output(ASK, QUESTION, "Authorization: Bearer other")) == {"error": "Unauthorized"}


def test_it_listens_on_loopback_alone(node_a):
    assert node_a.check_output("ss -Hltn sport = 8000").split()[3::5] == ["127.0.0.1:8000"]


def test_the_key_is_in_one_private_file(node_a):
    assert node_a.file("/run/sublet/api-key").mode == 0o600
    leaks = "grep -lsaFf /run/sublet/api-key /proc/[0-9]*/cmdline /run/sublet/*.* /var/lib/sublet/logs/*/*"
    assert node_a.run(leaks).stdout == ""


def test_the_smoke_run_used_the_heads_two_gpus_and_the_full_run_all_three(node_a, node_b):
    logs = f"/var/lib/sublet/logs/{node_a.check_output('ls /var/lib/sublet/logs | tail -n 1')}"
    smoke = node_a.file(f"{logs}/smoke.log").content_string
    assert "pipeline_parallel_size=2" in smoke
    assert 'POST /v1/completions HTTP/1.1" 200' in smoke
    assert "ip=10.78.0.12" not in smoke
    workers = [len(each.check_output("nvidia-smi --query-compute-apps=pid").split()) for each in (node_a, node_b)]
    assert workers == [2, 1]
