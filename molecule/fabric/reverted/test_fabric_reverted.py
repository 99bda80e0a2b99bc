def test_the_engines_settings_are_gone(node_a):
    assert not node_a.file("/run/sublet/engine").exists
