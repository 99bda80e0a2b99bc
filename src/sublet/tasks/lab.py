"""The lab: three local nodes shaped like the reference fleet."""

import os
import signal

from invoke import Collection, Context

from sublet.tasks.base import command
from sublet_node.findings import refusal


@command()
def up(_: Context) -> None:
    """Boot the lab's three nodes, building their image the first time."""
    from sublet import console, lab

    print("The lab is up." if lab.up(console.say) else "The lab was up already.")


@command()
def down(_: Context) -> None:
    """End the lab, and discard its nodes with their stores."""
    from sublet import lab

    lab.down()
    print("The lab is down.")


@command(what="`image`: that of lab-image, in a registry that ends with the lab. `gguf`: the model of lab-gguf.")
def build(_: Context, what: str) -> None:
    """Make what one of the lab's sample trials needs."""
    from sublet import console, lab_gguf, lab_image

    if what not in ("image", "gguf"):
        raise refusal("bad-argument", f"The lab cannot build {what!r}", "Pass --what image or --what gguf.")
    if what == "gguf":
        print(*lab_gguf.build(console.say), sep="\n")
        return
    print(f"The lab's registry has {lab_image.build(console.say)}")


@command()
def reboot(_: Context, node: str) -> None:
    """Cut a lab node's power, and wait until it has booted again."""
    from sublet import lab

    lab.reboot(node)
    print(f"{node} has rebooted.")


@command(fabric_only="Leave its management network, and so SSH, connected.")
def unplug(_: Context, node: str, fabric_only: bool = False) -> None:
    """Cut a lab node off from the others and from you."""
    from sublet import lab

    lab.set_cables(node, management=fabric_only, fabric=False)
    print(f"{node} is cut off{' from the fabric' * fabric_only}.")


@command()
def plug(_: Context, node: str) -> None:
    """Connect a lab node again."""
    from sublet import lab

    lab.set_cables(node, management=True, fabric=True)
    print(f"{node} is connected.")


@command(command="A shell line.")
def ssh(_: Context, node: str, command: str) -> None:
    """Run a command as root on a lab node, passing on its output and exit status."""
    from sublet import lab

    argv = lab.ssh_command(node, command)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(argv[0], argv)


collection = Collection(up, down, build, reboot, unplug, plug, ssh)
