"""Writes a simulated job as NCCL's Inspector plugin would."""

import json
from collections import Counter, defaultdict

from .programs import COMM, ELEMENT_BYTES

EPOCH_US = 1_780_000_000_000_000
NAMES = {
    "allreduce": "AllReduce",
    "allgather": "AllGather",
    "reducescatter": "ReduceScatter",
    "broadcast": "Broadcast",
}
LINE_US = 8  # that writing one takes


def calls_of(run, rank, min_bytes, sends):
    """Yields the issue, start and end in ns, the members, the kind of record, and its fields."""
    job, numbers = run.job, Counter()
    for rows in run.timelines[rank].rows.values():
        for op, _, issue, _, _, start, call in rows:
            if op.kind != COMM:
                continue
            members, size = job.group_of(op.group, rank), op.elements * ELEMENT_BYTES
            times = (issue, start, call.ends[rank], members)
            if op.peer:
                for part in op.parts if sends else ():
                    numbers[members] += 1
                    peer = members.index(rank) + op.peer
                    fields = {"": part.title(), "_sn": numbers[members], "_peer": peer}
                    yield *times, "p2p", fields | {"_msg_size_bytes": size}
                continue
            name = next(NAMES[part] for part in NAMES if part in op.name.replace("_", ""))
            numbers[members, name] += 1
            size //= len(members) if name in ("AllGather", "ReduceScatter") else 1
            if size >= min_bytes:
                fields = {"": name, "_sn": numbers[members, name] - 1, "_msg_size_bytes": size}
                yield *times, "coll", fields


def lines_of(run, rank, interval_us, verbose, ring, min_bytes, sends, grouped, start_s):
    job = run.job
    rng, host = job.random("inspector", rank), rank // job.ranks_per_host
    zero = EPOCH_US + int(1e6 * (start_s + job.clock_offset_s * job.random("host", host).random()))
    phase, dumps = rng.randrange(interval_us), defaultdict(lambda: defaultdict(list))
    for issue, start, end, members, kind, fields in calls_of(run, rank, min_bytes, sends):
        seen = zero + end // 1000 + int(rng.expovariate(1 / 20))
        fields |= {"_exec_time_us": (end - start) // 1000, "_timing_source": "kernel_gpu"}
        record = {kind + key: value for key, value in fields.items()}
        if verbose:
            channels = [{"channel_id": 0, "kernel_stop_ts": seen}, {"kernel_stop_ts": 0}]
            trace = {f"{kind}_start_ts": zero + issue // 1000, "kernel_events": channels}
            record["event_trace_ts"] = trace
        dumps[seen + (phase - seen) % interval_us][members].append({f"{kind}_perf": record})
    for time, comms in sorted(dumps.items()):
        for members, records in comms.items():
            number = job.random("communicator", members, start_s).getrandbits(56)
            header = {"id": hex(number), "rank": members.index(rank), "n_ranks": len(members)}
            header |= {"comm_name": "unknown"} if min_bytes else {}
            colls, p2ps = (
                [r for r in records if k in r][-ring:] for k in ("coll_perf", "p2p_perf")
            )
            for index, record in enumerate(colls + p2ps):
                time += LINE_US
                metadata = {
                    "inspector_output_format_version": "v4.4" if grouped else "v4.0",
                    "dump_timestamp_us": time,
                    "hostname": f"node{host}",
                    "pid": 100 + rank % job.ranks_per_host,
                }
                context = {"header": header, "metadata": metadata}
                if grouped and index == 0:
                    counts = {"coll_records": len(colls), "p2p_records": len(p2ps)}
                    yield context | {"dump_stats": counts}
                yield record if grouped else context | record


def write(
    run,
    folder,
    interval_us=500,
    verbose=False,
    ring=1024,
    min_bytes=0,
    sends=True,
    grouped=False,
    start_s=0,
):
    """Before NCCL 2.30 the ring held 1 record, and no sends. `grouped` is format v4.3 on."""
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(run.job.ranks):
        lines = lines_of(run, rank, interval_us, verbose, ring, min_bytes, sends, grouped, start_s)
        host, local = divmod(rank, run.job.ranks_per_host)
        (folder / f"node{host}-pid{100 + local}.log").write_text(
            "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        )
    return folder
