"""Flight Recorder dumps: who is blamed, beside torchfrtrace, and what reading them costs."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flight_dumps import Job, as_pickle, data_parallel, random_job, write
from harness import SHARED, TORCH_PYTHON, report, run
from large_jobs import kept
from real_dumps import CULPRIT, FAULTY, HEALTHY, run_job
from speed import json_report, measure, show

ENTRIES, STACK_DEPTH, ABSENT_RANK = 2000, 30, 77


def our_answer(dumps: Path) -> str:
    result = report(dumps)
    hang = result["hang"]
    if not hang:
        return "no hang"
    return f"{hang['culprit_ranks']}" if hang["culprit_ranks"] else f"lead {hang['suspect_ranks']}"


def their_answer(dumps: Path, prefix: str) -> str:
    """All the ranks that it calls missing or a culprit."""
    program = Path(TORCH_PYTHON).with_name("torchfrtrace")
    done = run(program, dumps, "-p", prefix, "--allow-incomplete-ranks", status=None)
    if done.returncode:
        return f"fails: {done.stderr.splitlines()[-1][:60]}"
    lists = re.findall(r"missing ranks: \{(.*)\}|Culprit rank (\d+)", done.stdout + done.stderr)
    ranks = {int(rank) for pair in lists for rank in re.findall(r"\d+", " ".join(pair))}
    return f"{sorted(ranks)}" if ranks else "nobody"


def real_cases(folder: Path) -> Iterator[tuple[str, Path, str, list[int]]]:
    for name, truth in (("gpu-error", [12, 14]), ("frozen-interpreter", [9, 14])):
        if (SHARED / "hangs" / name).is_dir():
            yield name, SHARED / "hangs" / name, "_dump_", truth
    for backend in ("gloo", "nccl"):
        for scenario in HEALTHY + FAULTY:
            name = f"{backend} {scenario}"
            dumps = run_job(backend, scenario, folder / f"{backend}-{scenario}").pickle
            yield name, dumps, "trace_", [CULPRIT] if scenario in FAULTY else []


def real_dumps(folder: Path) -> None:
    """Real dumps, the NCCL ones from the rig: the truth, our answer and torchfrtrace's."""
    for name, dumps, prefix, truth in real_cases(folder):
        print(
            f"{name:20}{truth!s:10}{our_answer(dumps):14}{their_answer(dumps, prefix)}", flush=True
        )


def simulated_dumps(folder: Path) -> None:
    """Random jobs of up to 16 ranks in tensor, pipeline and data groups; one fault or none."""
    counts: Counter[tuple[str, str]] = Counter()
    for seed in range(10_000, 11_000):
        job, fault, rank, options = random_job(seed)
        answer = our_answer(write(job.dumps(**options), folder / str(seed)))
        kind = f"{fault}{', timed' if fault == 'halted' and options['timing'] else ''}"
        told = {f"[{rank}]": "right", "lead []": "a hang, with no rank", "no hang": "no hang"}
        counts[kind, told.get(answer, "wrong")] += 1
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind:16}{outcome:24}{count}")


def write_many(ranks: int, folder: Path) -> None:
    """Each rank has the ring of one of four, and lists the larger job."""
    models = Job(data_parallel(4, ENTRIES + 50), frozen={1: 2 * (ENTRIES + 49)}).run().dumps()
    frames = [{"name": f"f{n}", "filename": f"/job/{n}.py", "line": n} for n in range(STACK_DEPTH)]
    for dump in models:
        dump["pg_config"]["0"]["ranks"] = str(list(range(ranks)))
        for entry in dump["entries"]:
            entry["frames"] = list(frames)
    waiting, absent = as_pickle(models[0]), as_pickle(models[1])
    write([absent if rank == ABSENT_RANK else waiting for rank in range(ranks)], folder, bytes)


def many_dumps(folder: Path) -> None:
    """Dumps of 2,000 entries with stacks of 30 frames, and one absent rank."""
    commands = {
        f"{ranks} ranks": json_report(kept(folder, f"dumps{ranks}", partial(write_many, ranks)))
        for ranks in (512, 1024, 4096)
    }
    costs = measure(folder, commands, rounds=3)
    for name, cost in costs.items():
        assert json.loads(cost.output)["hang"]["culprit_ranks"] == [ABSENT_RANK]
        show(costs, name, "512 ranks", "target: linear" if name == "4096 ranks" else "")
