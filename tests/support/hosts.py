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


def host_with_a_slow_interface():
    """The words that run a command on a host of its own, where lo:slow carries 250 Mbit/s. None
    without root."""
    setup = f"""
        ip link set lo up
        ip address add {address(0)}/32 dev lo label lo:slow
        tc qdisc add dev lo root handle 1: htb
        tc class add dev lo parent 1: classid 1:1 htb rate 250mbit quantum 65536
        tc filter add dev lo parent 1: protocol ip u32 match ip dst {address(0)} flowid 1:1
        exec "$@"
    """
    words = ["unshare", "--net", "sh", "-ec", setup, "sh"]
    return None if run(*words, "true", status=None).returncode else words
