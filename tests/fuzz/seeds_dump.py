"""Small Flight Recorder dumps of four ranks."""

import pickle

from flight_dumps import MS, Call, Job, as_json, as_pickle, data_parallel, parallel_3d


def seeds(scratch):
    mismatched = data_parallel(steps=3)
    mismatched[1][4] = Call("broadcast", (0, 1, 2, 3))
    timed = Job(data_parallel(steps=6)).run().dumps()
    for rank, dump in enumerate(timed):
        for entry in dump["entries"]:
            entry["duration_ms"] = 0.1 + rank / 8
            entry["time_created_ns"] += entry["record_id"] * 5 * MS
    pipeline = Job(parallel_3d(2, 2, 1, steps=1, microbatches=1), frozen={3: 3}).run()
    batches = pipeline.dumps()
    for dump in batches:
        dump["entries"].append(dump["entries"][-1] | {"profiling_name": "nccl:coalesced"})
    for dumps, encode in (
        (timed, as_pickle),
        (batches, as_json),
        (pipeline.dumps(only_active=True, timing=True), pickle.dumps),
        (pipeline.dumps(backend="gloo", ring=3), as_json),
        (Job(mismatched).run().dumps(), as_pickle),
    ):
        yield b"\n@@\n".join(map(encode, dumps))
