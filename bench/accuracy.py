"""Prints how often the diagnosis is right. `make bench-accuracy ONLY=NAME` runs one part."""

import json
import os
import random
import shutil
import statistics
import sys
from collections import Counter
from math import nan
from multiprocessing import Pool
from pathlib import Path
from typing import Any

from parts import run_parts

# isort: split
from against_hta import against_hta
from dumps import real_dumps, simulated_dumps
from gpusim import KINDS as SCENARIO_KINDS
from gpusim import random_job, simulate
from harness import MS, ddptrace, named, report
from known_answers import cases, pipelines, shared_jobs
from places import places
from real_findings import real_findings
from real_hangs import real_hangs
from real_jobs import FAULTS, WAYS, run_job
from scoring import Grade, print_grades, score, write_scenario
from trace_faults import KINDS, damage_file

JOBS = int(os.environ.get("JOBS", 500))
FIRST_SEED = int(os.environ.get("SEED", 400_000))
JOBS_OF_A_KIND = int(os.environ.get("JOBS", 100))
FIRST_SCENARIO = int(os.environ.get("SEED", 900_000))  # develop on seeds under 100,000
HEALTHY_MULTIPLE = 5  # a rate of 1 in 100 takes more jobs to measure
REPEATS = 5
WINDOW_KB = {"whole": 10**6, "in windows": 300}


def score_and_tidy(seed: int, folder: Path) -> Any:
    outcome = score(seed, folder / str(seed))
    shutil.rmtree(folder / str(seed))
    return outcome


def print_share(title: str, hits: int, total: int, target: str) -> None:
    print(f"{title}: {hits} of {total}, {hits / max(total, 1):.1%} (target: {target})")


def simulated(folder: Path) -> None:
    """Random simulated GPU jobs of 2 to 256 ranks. JOBS and SEED choose how many and which."""
    with Pool(len(os.sched_getaffinity(0))) as pool:
        seeds = range(FIRST_SEED, FIRST_SEED + JOBS)
        outcomes = pool.starmap(score_and_tidy, [(seed, folder) for seed in seeds], chunksize=1)
    faulty = [outcome for outcome in outcomes if outcome.culprits]
    innocent = [outcome for outcome in outcomes if not outcome.culprits]
    errors = [abs(outcome.error) for outcome in outcomes if outcome.error is not None]
    print(", ".join(f"{n} {kind}" for kind, n in Counter(o.kind for o in outcomes).most_common()))
    print_share("right ranks, all jobs", sum(o.ranks_right for o in outcomes), JOBS, "99%")
    print_share("right ranks, faulty jobs", sum(o.ranks_right for o in faulty), len(faulty), "99%")
    print_share("right causes too", sum(o.causes_right for o in faulty), len(faulty), "97%")
    print_share(
        "a rank named with no fault", sum(bool(o.named) for o in innocent), len(innocent), "0"
    )
    wrong = sum(not set(o.named) <= set(o.culprits) for o in faulty)
    print_share("an innocent rank named beside a fault", wrong, len(faulty), "0")
    print(
        f"what-if error in {len(errors)} jobs: median {statistics.median(errors):.2%} "
        f"(target: 1%), 95th percentile {statistics.quantiles(errors, n=20)[-1]:.2%}, "
        f"worst {max(errors):.2%} (target: 4%), {sum(e > 0.04 for e in errors)} over 4%"
    )
    print(f"no what-if given in {sum(o.ranks_right and o.error is None for o in faulty)} more")
    for outcome in outcomes:
        if not outcome.causes_right or abs(outcome.error or 0) > 0.04:
            print(f"  {outcome}")


def grade_and_tidy(kind: str, seed: int, folder: Path) -> Any:
    truth = write_scenario(kind, seed, folder)
    grade = Grade(truth, report(folder / truth["name"]))
    shutil.rmtree(folder / truth["name"])
    return grade


def findings(folder: Path) -> None:
    """Noisy simulated jobs: JOBS of each of KINDS, from SEED on, and five times as many healthy."""
    kinds = os.environ.get("KINDS", "").replace(",", " ").split() or SCENARIO_KINDS
    if not set(kinds) <= set(SCENARIO_KINDS):
        sys.exit(f"KINDS takes any of: {' '.join(SCENARIO_KINDS)}")
    work = [
        (kind, FIRST_SCENARIO + index, folder)
        for kind in kinds
        for index in range(JOBS_OF_A_KIND * (HEALTHY_MULTIPLE if kind == "healthy" else 1))
    ]
    with Pool(len(os.sched_getaffinity(0))) as pool:
        print_grades(pool.starmap(grade_and_tidy, work, chunksize=1))


def grade_both_ways(kind: str, seed: int, folder: Path) -> list[Any]:
    truth = write_scenario(kind, seed, folder, is_long=True)
    arguments = ("report", "--format=json", folder / truth["name"])
    grades = [
        Grade(truth, json.loads(ddptrace(*arguments, env={"DDPTRACE_WINDOW_KB": size}).stdout))
        for size in WINDOW_KB.values()
    ]
    shutil.rmtree(folder / truth["name"])
    return grades


def long_findings(folder: Path) -> None:
    """The same with 60 to 160 steps and a tenth of the jobs, whole and in the smallest windows."""
    seeds = range(FIRST_SCENARIO, FIRST_SCENARIO + max(JOBS_OF_A_KIND // 10, 1))
    with Pool(len(os.sched_getaffinity(0))) as pool:
        work = [(kind, seed, folder) for kind in SCENARIO_KINDS for seed in seeds]
        both = pool.starmap(grade_both_ways, work, chunksize=1)
    for title, grades in zip(WINDOW_KB, zip(*both)):
        print(title)
        print_grades(grades)


def outcomes_of_damage(seed: int, folder: Path) -> list[tuple[str, str]]:
    job, rng, folder = random_job(seed), random.Random(seed), folder / str(seed)
    if job.ranks > 8:
        return []
    simulate(job).write(folder)
    clean, outcomes = report(folder), []
    for kind in KINDS:
        path = rng.choice(sorted(folder.iterdir()))
        original = path.read_bytes()
        damage_file(path, kind, rng)
        result = report(folder)
        path.write_bytes(original)
        if not set(named(result)) <= set(named(clean)):
            outcome = "a wrong rank"
        elif result["verdict"] == clean["verdict"]:
            outcome = "same" if named(result) == named(clean) else "one of two ranks"
        else:
            outcome = "inconclusive" if result["verdict"] == "inconclusive" else "another verdict"
        outcomes.append((kind, outcome))
    shutil.rmtree(folder)
    return outcomes


def damaged(folder: Path) -> None:
    """Those of the random jobs that have up to 8 ranks, with one file damaged in each way."""
    with Pool(len(os.sched_getaffinity(0))) as pool:
        work = [(seed, folder) for seed in range(FIRST_SEED, FIRST_SEED + JOBS)]
        outcomes = [pair for job in pool.starmap(outcomes_of_damage, work, 1) for pair in job]
    for kind in (*KINDS, "all"):
        counts = Counter(outcome for own, outcome in outcomes if kind in (own, "all"))
        print(f"{kind}: " + ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()))


def real_runs(folder: Path) -> None:
    """PyTorch DDP on two gloo ranks. Each fault is rank 1's; the medians of five runs."""
    print(f"{'':24}{'step':>9}{'predicted':>11}{'no fault':>10}{'error':>8}  verdicts")
    for way in WAYS:
        runs: dict[str, list[Any]] = {fault: [] for fault in FAULTS}
        for repeat in range(REPEATS):
            for fault in FAULTS:
                runs[fault].append(report(run_job(folder / f"{way}-{fault}-{repeat}", way, fault)))
        healthy = statistics.median(result["what_if"]["step_ns"] for result in runs["none"])
        spread = [result["what_if"]["step_ns"] / healthy - 1 for result in runs["none"]]
        print(f"{way}: the runs with no fault differ by {min(spread):+.1%} to {max(spread):+.1%}")
        for fault, results in runs.items():
            step, predicted = (
                statistics.median(
                    [r["what_if"][key] for r in results if r["what_if"][key]] or [nan]
                )
                for key in ("step_ns", "step_without_stragglers_ns")
            )
            found = Counter(
                " ".join(f"{s['rank']} {s['cause']}" for s in result["stragglers"])
                or result["verdict"]
                for result in results
            )
            told = ", ".join(f"{what} x{count}" for what, count in found.most_common())
            print(
                f"{way:10}{fault:14}{step / MS:6.1f} ms{predicted / MS:8.1f} ms"
                f"{healthy / MS:7.1f} ms{predicted / healthy - 1:+8.1%}  {told}"
            )


if __name__ == "__main__":
    run_parts(
        [
            findings,
            long_findings,
            simulated,
            damaged,
            real_runs,
            real_findings,
            real_hangs,
            real_dumps,
            simulated_dumps,
            places,
            shared_jobs,
            pipelines,
            cases,
            against_hta,
        ],
        sys.argv[1:],
    )
