"""`make test-gpu`: the collector on a real GPU, unattended, in under five minutes.

Two ranks share one GPU if there is no second. They then take turns on it, so what is checked is
counts, joins and keys. The rank files stay in BUILD/gpu-runs, or where DDPTRACE_GPU_RUNS says.
"""

import importlib.util
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))
sys.dont_write_bytecode = True

import expected  # noqa: E402
from harness import (  # noqa: E402
    BUILD,
    DDPTRACE,
    MS,
    ddptrace,
    events_by_rank,
    free_port,
    kill_group,
    load_trace,
    named,
    report,
    run,
    start,
)

JOB = BUILD / "tests/gpu/job"
RUNS = Path(os.environ.get("DDPTRACE_GPU_RUNS", BUILD)) / "gpu-runs"
STEPS = 12
DEADLINE = time.monotonic() + 280
JOB_PATIENCE = 60


def library_path():
    """After the user's own: NCCL and CUPTI from PyTorch's wheels, then from the toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else []
    folders = [path for root in roots for path in sorted(Path(root).glob("*/lib"))]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders += [toolkit / "lib64", toolkit / "extras/CUPTI/lib64"]
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)]))


def start_ranks(name, command, config=None, ranks=2, recorded=True):
    port = free_port()
    settings = RUNS / f"{name}.config"
    settings.write_text(json.dumps(config or {}))
    record = [DDPTRACE, "record", "-o", RUNS / name, "--config", settings, "--"] * recorded
    shared = {"WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "NCCL_DEBUG": "WARN"}
    if command[0] == JOB:
        shared["LD_LIBRARY_PATH"] = library_path()
        command = [*command, f"id={RUNS / name}.id"]
    processes = []
    for rank in range(ranks):
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
        env = shared | {"RANK": rank, "NCCL_HOSTID": f"host{rank}"}
        with (RUNS / f"{name}-{rank}.log").open("w") as log:
            processes.append(start(*record, *command, env=env, stdout=log, stderr=log))
    return processes


def patience():
    return max(0, min(JOB_PATIENCE, DEADLINE - time.monotonic()))


def run_ranks(name, *command, **options):
    """Returns what rank 0 printed."""
    processes = start_ranks(name, command, **options)
    give_up = time.monotonic() + patience()
    while time.monotonic() < give_up:
        statuses = [process.poll() for process in processes]
        if any(statuses) or None not in statuses:
            break
        time.sleep(0.05)
    statuses = [process.poll() for process in processes]
    for process in processes:
        kill_group(process)
    logs = [(RUNS / f"{name}-{rank}.log").read_text() for rank in range(len(processes))]
    tails = "".join(f"\nrank {rank}: {log[-1000:]}" for rank, log in enumerate(logs))
    assert set(statuses) == {0}, f"the ranks ended with {statuses}, None being a timeout:{tails}"
    return logs[0]


def read_run(name):
    ddptrace("merge", "-o", RUNS / f"{name}.json.gz", RUNS / name)
    result = report(RUNS / name)
    for warning in result["warnings"]:
        print(f"    warning: {warning}")
    return events_by_rank(load_trace(RUNS / f"{name}.json.gz")), result


def nccl_abi():
    found = run(DDPTRACE, "doctor", "--python", "false", env={"LD_LIBRARY_PATH": library_path()})
    abi = re.search(r"through profiler ABI v(\d)", found.stdout)
    return int(abi[1]) if abi else 0


def kernels_of_one_rank():
    run_ranks("alone", JOB, "fork=1", ranks=1)
    by_rank, result = read_run("alone")
    expected.check_counts(by_rank[0], STEPS)
    gpu = result["ranks"][0]["gpu"]
    assert gpu and gpu["uuid"].startswith("GPU-"), f"no GPU is named: {gpu}"


def collectives_from_the_plugin():
    run_ranks("plugin", JOB, "every_way=1", "quick_exit=1")
    expected.check_run(*read_run("plugin"), STEPS, nccl_abi())


def collectives_from_the_hooks():
    run_ranks("hooks", JOB, "every_way=1", config={"nccl_plugin": False})
    expected.check_run(*read_run("hooks"), STEPS, abi=0)


def a_nonblocking_communicator():
    run_ranks("nonblocking", JOB, "every_way=1", "nonblocking=1")
    expected.check_run(*read_run("nonblocking"), STEPS, nccl_abi())


def a_late_rank_at_light_detail():
    run_ranks("light", JOB, "slow=1", "host_ms=200", config={"detail": "light"})
    _, result = read_run("light")
    expected.same("stragglers", named(result), [1])
    expected.same("kernels", [rank["kernels"] for rank in result["ranks"]], [4 * STEPS] * 2)
    assert result["ranks"][1]["gpu"]["sm_clock_mhz"], "NVML gave no clock"


def channels_time_a_graph_without_cupti():
    config = {"cupti": False, "channel_timing": True}
    run_ranks("graph", JOB, "graph_from=2", "slow=1", "host_ms=200", config=config)
    by_rank, result = read_run("graph")
    expected.check_keys(by_rank)
    expected.same("collectives", result["collectives"], {"matched": STEPS, "unmatched": 0})
    expected.same("stragglers", named(result), [1])


def a_hang():
    command = [JOB, "fault=absent", "faulty=1", "fault_step=5"]
    processes = start_ranks("hang", command, {"stall_flush_s": 1})
    give_up = time.monotonic() + patience()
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
    expected.same("verdict", result["verdict"], "hang")
    expected.same("hang", (result["hang"]["sequence"], result["hang"]["absent_ranks"]), (5, [1]))
    expected.same("collectives before it", result["collectives"]["matched"], 5)
    stuck = expected.of_category(by_rank[0], "collective")[-1]["args"]["state"]
    print(f"    CUPTI shows the hung kernel as: {stuck}")
    assert stuck != "enqueued", "the forced flush gave no record of the hung kernel"


def compare_step_times(name, *command, ranks):
    times = {}
    for label, options in (
        ("plain", {"recorded": False}),
        ("light", {"config": {"detail": "light"}}),
        ("full", {}),
    ):
        printed = run_ranks(f"{name}-{label}", *command, ranks=ranks, **options)
        times[label] = int(re.search(r"(\d+) ns a step", printed)[1])
    figures = (f"{k} {ns / MS:.3f} ms ({ns / times['plain'] - 1:+.1%})" for k, ns in times.items())
    print(f"    step time: {', '.join(figures)}")


def step_time_of_500_short_kernels():
    compare_step_times("short", JOB, "kernels=500", "kernel_us=20", "steps=40", ranks=1)
    expected.same("kernels", report(RUNS / "short-full")["ranks"][0]["kernels"], 500 * 40)


def pytorch_ddp():
    command = [sys.executable, HERE / "torch_job.py"]
    printed = run_ranks("ddp", *command, STEPS, "profile")
    by_rank, result = read_run("ddp")
    expected.check_keys(by_rank)
    assert result["collectives"]["matched"] >= STEPS, result["collectives"]
    assert not re.search(r"saw 0 kernels", printed), "torch.profiler lost its kernels to us"
    compare_step_times("ddp", *command, 60, ranks=1)


CHECKS = [
    kernels_of_one_rank,
    collectives_from_the_plugin,
    collectives_from_the_hooks,
    a_late_rank_at_light_detail,
    a_hang,
    step_time_of_500_short_kernels,
    channels_time_a_graph_without_cupti,
    a_nonblocking_communicator,
    pytorch_ddp,
]


def reason_to_skip(check):
    if check is pytorch_ddp and not importlib.util.find_spec("torch"):
        return "this Python has no PyTorch"
    if check is channels_time_a_graph_without_cupti and nccl_abi() == 0:
        return "this NCCL loads no plugin"
    return None


def main():
    findings = ddptrace("doctor", "--python", sys.executable, "-o", RUNS).stdout
    print(findings, flush=True)
    if not re.search(r"^driver +ok", findings, re.M):
        sys.exit("There is no usable GPU here. `make test` runs these checks on stand-ins.")
    shutil.rmtree(RUNS, ignore_errors=True)
    RUNS.mkdir(parents=True)
    failed = 0
    for check in CHECKS:
        if sys.argv[1:] and check.__name__ not in sys.argv[1:]:
            continue
        print(check.__name__.replace("_", " "), flush=True)
        try:
            assert patience() > 0, "the five minutes are over"
            skipped = reason_to_skip(check)
            print(f"    skipped: {skipped}" if skipped else check() or "    ok", flush=True)
        except Exception as error:
            print(f"    FAILED: {type(error).__name__}: {error}", flush=True)
            failed += 1
    archive = shutil.make_archive(str(RUNS), "gztar", RUNS)
    print(f"{failed} failed. The rank files and logs are in {archive}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
