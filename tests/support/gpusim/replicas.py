"""Writes a job of thousands of ranks in seconds, by adding data-parallel replicas to a small one.

Each added host does exactly what a healthy host of the small job did. It is never the only last
one at a collective, so all the times that were simulated still hold.
"""

from dataclasses import replace
from pathlib import Path

from .kineto import RankTrace, name_groups
from .run import Run


def write_with_replicas(run, ranks, folder):
    job, width = run.job, run.job.ranks_per_host
    if job.layout not in ("ddp", "tp") or width % job.tensor_parallel or job.ranks % width:
        raise ValueError("only whole hosts of a ddp or tp job can be copied")
    faulty = {fault.rank // width for fault in job.faults}
    healthy = [rank for rank in range(job.ranks) if rank // width not in faulty]
    models = [*range(job.ranks), *(healthy[i % len(healthy)] for i in range(ranks - job.ranks))]
    copies = [[] for _ in range(job.ranks)]
    for rank, model in enumerate(models):
        copies[model].append(rank)
    wide = Run(replace(job, ranks=ranks), [run.timelines[model] for model in models])
    names, wide_names = name_groups(job), name_groups(wide.job)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for model in range(job.ranks):
        original = RankTrace(run, model, names)
        events = original.body()
        for rank in copies[model]:
            copy, body = RankTrace(wide, rank, wide_names), events
            for kind, (_, args) in original.groups.items():
                body = body.replace(args, copy.group(kind)[1])
            Path(folder, f"rank{rank}.json").write_text(copy.with_header(body))
    return Path(folder)
