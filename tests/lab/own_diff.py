"""A diff of real vLLM whose effect can be seen from outside: it changes what /version says."""

FILE = "vllm/version.py"


def write(folder, word):
    path = folder / f"{word}.patch"
    path.write_text(
        f"--- a/{FILE}\n+++ b/{FILE}\n@@ -4,2 +4,3 @@\n"
        " try:\n     from ._version import __version__, __version_tuple__\n"
        f'+    __version__ += "+{word}"\n'
    )
    return str(path)


def seen_on(head):
    return head.check_output("curl --silent http://127.0.0.1:8000/version")
