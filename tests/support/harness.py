"""What the end-to-end tests and the benchmarks share."""

import gzip
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("DDPTRACE_BUILD", "build")).resolve()
DDPTRACE = BUILD / "bin/ddptrace"
JOBS = ROOT / "tests/jobs"
SHARED = ROOT.parent / "shared"
TRACES = SHARED / "traces"
TORCH_PYTHON = os.environ.get("DDPTRACE_TORCH_PYTHON", sys.executable)
SANITIZED = BUILD.name in ("sanitized", "threads")

US, MS, SECOND = 10**3, 10**6, 10**9
PATIENCE = int(os.environ.get("DDPTRACE_PATIENCE", 300))  # seconds; only a hang gets there

LAUNCHER_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_", "MASTER_", "SLURM_", "PMI", "TORCHELASTIC")
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHER_VARIABLES)} | {
    "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    # Open MPI and Python leak by design. Leaks are checked in report and merge.
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
}

HYDRA = ["mpiexec.mpich", "-hosts", "127.0.0.1", "-genv", "UCX_TLS", "self,sm"]

needs_shared = unittest.skipUnless(TRACES.is_dir(), "../shared/traces is absent")


def start(*command, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
    environment = ENVIRONMENT | {k: str(v) for k, v in (env or {}).items()}
    process = subprocess.Popen([str(word) for word in command], env=environment, **options)
    if options["start_new_session"] and os.sched_getscheduler(0) == os.SCHED_IDLE:
        # .ci/run has given us spare time only, and a new session would get a full share.
        with suppress(OSError):
            Path(f"/proc/{process.pid}/autogroup").write_text("19")
    return process


def kill_group(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def finish(process, status=0, stdin=None):
    try:
        out, err = process.communicate(stdin, timeout=PATIENCE)
    except BaseException:  # a timeout or Ctrl-C, which its session of its own does not get
        kill_group(process)
        raise
    expected = status is None or process.returncode == status
    if not expected or "Sanitizer" in (err or "") or "runtime error" in (err or ""):
        raise AssertionError(f"{process.args} ended with {process.returncode}:\n{out}\n{err}")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*command, status=0, **options):
    return finish(start(*command, **options), status)


def ddptrace(*arguments, env=None, **options):
    return run(DDPTRACE, *arguments, env={"ASAN_OPTIONS": "exitcode=99"} | (env or {}), **options)


def on_terminal(stream, *arguments, **env):
    """What ddptrace shows when that stream is a terminal, if it is little."""
    ours, theirs = pty.openpty()
    ddptrace(*arguments, env={"TERM": "xterm"} | env, **{stream: theirs})
    os.write(theirs, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    return shown[:-1].decode()


def report(*arguments):
    return json.loads(ddptrace("report", "--format", "json", *arguments).stdout)


def named(result):
    return sorted(straggler["rank"] for straggler in result["stragglers"])


def column(result, key):
    return [rank[key] if key in rank else rank["clock"][key] for rank in result["ranks"]]


def reject_constant(name):
    raise AssertionError(f"{name} is not JSON")


def load_trace(path):
    data = Path(path).read_bytes()
    text = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode()
    return json.loads(text, parse_float=Decimal, parse_constant=reject_constant)


def events_by_rank(trace):
    events = trace["traceEvents"]
    titles = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    by_rank = {}
    for event in events:
        word, number = titles[event["pid"]].split()[:2]
        assert word == "rank"
        if event["ph"] != "M":
            by_rank.setdefault(int(number), []).append(event)
    return by_rank


def retime(source, target, clocks, *options):
    """`clocks` maps a rank to its offset in microseconds and its drift in ppm."""
    flags = [f"--clock={rank}:{offset}:{ppm}" for rank, (offset, ppm) in clocks.items()]
    run(sys.executable, SHARED / "tools/retime.py", source, target, *flags, *options)
    return target


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, describe=str):
    deadline, pause = time.monotonic() + PATIENCE, 0.02
    while not condition():
        assert time.monotonic() < deadline, f"timed out {describe()}"
        time.sleep(pause)
        pause = min(pause * 1.1, 0.2)  # most conditions run a report, and the job needs the cores


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ddptrace-test-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.out = self.folder / "run"

    def background(self, *command, **options):
        process = start(*command, **options)
        self.addCleanup(lambda: process.returncode is None and kill_group(process))
        return process

    def record(self, *command, config=None, out=None, flags=()):
        """The words of a `ddptrace record` command line."""
        if isinstance(config, dict):
            (self.folder / "config.json").write_text(json.dumps(config))
            config = self.folder / "config.json"
        flags = [*flags, "--config", config] if config else flags
        return [DDPTRACE, "record", "-o", out or self.out, *flags, "--", *command]

    def mpirun(self, ranks, *command, config=None, **options):
        return run("mpirun", "-n", ranks, *self.record(*command, config=config), **options)

    def merge(self, *arguments):
        target = self.folder / "merged.json"
        ddptrace("merge", "-o", target, *arguments)
        return load_trace(target)

    def assert_warns(self, result, *parts):
        matching = [w for w in result["warnings"] if all(part in w for part in parts)]
        self.assertTrue(matching, f"no warning has {parts}: {result['warnings']}")
