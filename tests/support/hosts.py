"""Network namespaces that stand in for hosts."""

import os
import unittest
from contextlib import contextmanager

from harness import run


def address(index):
    return f"10.77.0.{index + 1}"


@contextmanager
def two_hosts():
    """Yields the words that run a command on each host. Their one link is called wire."""
    names = [f"ddptrace-{os.getpid()}-{index}" for index in range(2)]
    if run("ip", "netns", "add", names[0], status=None).returncode:
        raise unittest.SkipTest("network namespaces need root")
    try:
        run("ip", "netns", "add", names[1])
        ends = ["wire", "netns", names[0], "type", "veth", "peer", "wire", "netns", names[1]]
        run("ip", "link", "add", *ends)
        for index, name in enumerate(names):
            run("ip", "-n", name, "address", "add", f"{address(index)}/24", "dev", "wire")
            for link in ("lo", "wire"):
                run("ip", "-n", name, "link", "set", link, "up")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            run("ip", "netns", "delete", name, status=None)
