"""On macOS, Python asks the system for proxies unless a variable names some, and a forked worker that asks crashes."""

import os


def _are_named() -> bool:
    return any(value and name.lower().endswith("_proxy") for name, value in os.environ.items())


def as_variables() -> dict[str, str]:
    """The system's proxies, looked up before any fork. Empty if the operator's own variables decide."""
    import urllib.request  # slow to import, and every worker loads this file

    if _are_named():
        return {}
    return {f"{scheme}_proxy": url for scheme, url in urllib.request.getproxies().items()} or {"no_proxy": "*"}


def never_ask() -> None:
    """In a worker of a plain ansible-playbook, where it is too late to look them up."""
    if not _are_named():
        os.environ["no_proxy"] = "*"
