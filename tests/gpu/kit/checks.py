"""What only a GPU can show. A check fails by raising, and returns what it measured.

Two ranks share one GPU if there is no second. They then take turns on it, so what is checked is
counts, joins and keys, and delays far longer than a turn.
"""

import json
import re
import time
from collections import Counter

import expected
from expected import same
from harness import MS, US, column, ddptrace, kill_group, named, report
from jobs import JOB, RUNS, TORCH_JOB, read_run

STEPS = 12
LATE = ("slow=1", "host_ms=200")
MB = 1 << 20


class Skipped(Exception):
    pass


def need_plugin(host):
    if not host.abi:
        raise Skipped("this NCCL loads no plugin")


def kernels_of_one_rank(host):
    host.run("alone", JOB, "fork=1", ranks=1)
    by_rank, result = read_run("alone")
    expected.check_counts(by_rank[0], STEPS)
    gpu = result["ranks"][0]["gpu"]
    assert gpu and gpu["uuid"].startswith("GPU-"), f"no GPU is named: {gpu}"
    each = result["ranks"][0]["kernel_ns"] / (4 * STEPS)
    assert 490 * US < each < 1000 * US, f"a kernel of 500 us is recorded as {each / US:.0f} us"
    return f"a kernel of 500 us is recorded as {each / US:.1f} us"


def every_way(host, name, *options, hooks=False):
    host.run(name, JOB, "every_way=1", *options, config={"nccl_plugin": not hooks})
    by_rank, result = read_run(name)
    expected.check_run(by_rank, result, STEPS, 0 if hooks else host.abi)
    same("warnings", result["warnings"], [])


def collectives_from_the_plugin(host):
    need_plugin(host)
    every_way(host, "plugin", "quick_exit=1")


def collectives_from_the_hooks(host):
    every_way(host, "hooks", hooks=True)


def a_nonblocking_communicator(host):
    every_way(host, "nonblocking", "nonblocking=1")


def a_late_rank_in(host, name, *options, config=None):
    host.run(name, JOB, *LATE, *options, config=config)
    result = report(RUNS / name)
    same("stragglers", named(result), [1])
    same("unmatched", result["collectives"]["unmatched"], 0)
    return result


def collectives_in_a_graph(host):
    result = a_late_rank_in(host, "graph", "graph_from=2", "every_way=1")
    same("collectives", result["collectives"]["matched"], 7 * STEPS)


def channel_timing_without_cupti(host):
    need_plugin(host)
    config = {"cupti": False, "channel_timing": True}
    host.run("channels", JOB, *LATE, "graph_from=2", "broadcast=1", config=config)
    result = report(RUNS / "channels")
    same("stragglers", named(result), [1])
    # NCCL's proxy misses a kernel that runs whole while the proxy is off its core.
    matched = result["collectives"]["matched"]
    found = f"{matched} of {2 * STEPS} collectives are timed"
    assert 2 * STEPS - 3 <= matched <= 2 * STEPS, found
    return found


def a_late_rank_at_light_detail(host):
    result = a_late_rank_in(host, "light", config="light")
    assert result["ranks"][1]["gpu"]["sm_clock_mhz"], "NVML gave no clock"


def switching_cupti_loses_no_kernel(host):
    """The GPU is still busy with a step when CUPTI is turned off, and on again."""
    config = {"detail": "light", "sample_steps": 4, "sample_every": 8}
    for name, options in (("switch", ()), ("switch-graph", ("graph_from=5",))):
        host.run(name, JOB, "ahead=1", "steps=40", *options, ranks=1, config=config)
        same(f"kernels of {name}", column(report(RUNS / name), "kernels"), [4 * 20])


def a_stall(host):
    options = ("fault=stall", "faulty=1", "fault_step=6", "stall_ms=3000")
    host.run("stall", JOB, *options, config={"stall_flush_s": 1})
    result = report(RUNS / "stall")
    assert result["stall"], result["summary"]
    same("stall", (result["stall"]["rank"], result["stall"]["step"]), (1, 6))


def a_hang(host):
    command = [JOB, "fault=absent", "faulty=1", "fault_step=5"]
    processes = host.start("hang", command, {"stall_flush_s": 1})
    give_up = time.monotonic() + host.patience()
    try:
        while time.monotonic() < give_up:
            time.sleep(0.5)
            text = ddptrace("report", "--hang-after", 3, RUNS / "hang", status=None)
            if "The job hangs" in text.stdout and "flushed by force" in text.stderr:
                break
    finally:
        for process in processes:
            kill_group(process)
    by_rank, result = read_run("hang")
    same("verdict", result["verdict"], "hang")
    same("hang", (result["hang"]["sequence"], result["hang"]["absent_ranks"]), (5, [1]))
    same("collectives before it", result["collectives"]["matched"], 5)
    stuck = expected.of_category(by_rank[0], "collective")[-1]["args"]["state"]
    assert stuck != "enqueued", "the forced flush gave no record of the hung kernel"
    return f"CUPTI shows the hung kernel as {stuck}"


def a_second_cupti_client(host):
    host.run("rival", JOB, "rival=5", "steps=200", ranks=1)


def pytorch_ddp(host):
    host.run("ddp", *TORCH_JOB, "train", *(["quick"] * host.quick))
    by_rank, result = read_run("ddp")
    expected.check_keys(by_rank)
    expected.check_joins(by_rank[0])
    same("files", len(list((RUNS / "ddp").glob("*.ddpt"))), 2)
    same("warnings", result["warnings"], [])
    return f"{result['collectives']['matched']} collectives matched"


def profile_once(host, recorded):
    name = "profiled-with" if recorded else "profiled-without"
    path = RUNS / f"{name}.json"
    host.run(
        name, *TORCH_JOB, "profile", path, *(["quick"] * host.quick), ranks=1, recorded=recorded
    )
    events = json.loads(path.read_text())["traceEvents"]
    kernels = expected.of_category(events, "kernel")
    launches = {
        event["args"]["correlation"]: event["ts"]
        for event in events
        if event.get("cat") in ("cuda_runtime", "cuda_driver")
    }
    delays = [kernel["ts"] - launches[kernel["args"]["correlation"]] for kernel in kernels]
    assert kernels and min(delays) > -1000 and max(delays) < 10**7, f"{name}: kernels are displaced"
    return Counter(kernel["name"] for kernel in kernels), sum(kernel["dur"] for kernel in kernels)


def torch_profiler_with_and_without(host):
    (plain, plain_us), (ours, our_us) = profile_once(host, False), profile_once(host, True)
    same("kernels in the profiler's trace", ours, plain)
    assert 0.5 < our_us / plain_us < 2, f"kernels take {our_us:.0f} us, against {plain_us:.0f} us"
    change = our_us / plain_us - 1
    return f"the same {sum(plain.values())} kernels, whose time differs by {change:+.1%}"


def step_times(host, label, **options):
    command = [*TORCH_JOB, "time", *(["quick"] * host.quick)]
    printed = host.run(f"time-{label}", *command, ranks=min(host.gpus, 2), **options)
    return {name: int(ns) for name, ns in re.findall(r"(\S+): (\d+) ns a step", printed)}


def overhead_of_each_preset(host):
    """Against the mean of a plain run before and after, whose difference shows the noise."""
    before = step_times(host, "before", recorded=False)
    times = {name: step_times(host, name, config=name) for name in ("full", "light", "window")}
    after = before if host.quick else step_times(host, "after", recorded=False)
    parts = []
    for job in ("GPU-bound", "launch-bound"):
        plain = (before[job] + after[job]) / 2
        costs = ", ".join(f"{name} {found[job] / plain - 1:+.1%}" for name, found in times.items())
        noise = "" if host.quick else f" +/- {abs(after[job] / plain - 1):.1%}"
        parts.append(f"{job}, {plain / MS:.2f} ms a step{noise}: {costs}")
    return "; ".join(parts)


def a_long_graph_replay(host):
    """Others saw CUPTI 13.0 lose 1 GiB of GPU memory, and its times, after 25 million records."""
    replays = 40 if host.quick else 26000
    options = (f"steps={replays}", f"memory_every={replays // 4}", "kernels=1000", "kernel_us=0")
    config = {"detail": "light", "sample_every": 1}
    printed = host.run("replay", JOB, "graph_from=0", *options, ranks=1, config=config, most=240)
    readings = re.findall(r"host (\d+) bytes, GPU (\d+) bytes", printed)
    on_host, on_gpu = ((int(last) - int(first)) / MB for first, last in zip(*readings[::3]))
    result = report(RUNS / "replay")
    found = f"memory grew by {on_host:.0f} MB on the host and {on_gpu:.0f} MB on the GPU"
    found += f"; {result['ranks'][0]['kernels']} of {1000 * replays} kernels recorded"
    assert on_host < 256 and on_gpu < 64, found
    assert result["ranks"][0]["kernels"] == 1000 * replays, f"{found}: {result['warnings']}"
    return found


CHECKS = [
    kernels_of_one_rank,
    collectives_from_the_plugin,
    collectives_from_the_hooks,
    a_nonblocking_communicator,
    collectives_in_a_graph,
    channel_timing_without_cupti,
    a_late_rank_at_light_detail,
    switching_cupti_loses_no_kernel,
    a_stall,
    a_hang,
    a_second_cupti_client,
    pytorch_ddp,
    torch_profiler_with_and_without,
    overhead_of_each_preset,
    a_long_graph_replay,
]
