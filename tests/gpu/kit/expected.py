"""What a recording of ../job must hold, on a GPU and on the rig alike."""

from collections import Counter


def of_category(events, category):
    return [event for event in events if event.get("cat") == category]


def operations_of_a_step(rank, size, every_way):
    """Name, bytes, type, root or peer, and how many share the kernel."""
    gradients = ("nccl:allreduce", 262144, "Float32", None, 1)
    if not every_way:
        return [gradients]
    return [
        gradients,
        ("nccl:allreduce", 512, "Float16", None, 2),
        ("nccl:allreduce", 512, "Float16", None, 2),
        ("nccl:allgather", 1024, "Bfloat16", None, 1),
        ("nccl:reduce_scatter", 512 * size, "Int32", None, 1),
        ("nccl:broadcast", 100, "Uint8", 1, 1),
        ("nccl:reduce", 64, "Float64", 0, 1),
        ("nccl:send", 128, "Int64", (rank + 1) % size, 2),
        ("nccl:recv", 128, "Int64", (rank - 1) % size, 2),
    ]


def as_abi_tells(operation, abi):
    name, size, kind, peer, fused = operation
    if abi in (3, 4) and name in ("nccl:allgather", "nccl:broadcast"):
        kind = "Int8"
    if abi == 3 and name == "nccl:reduce_scatter":
        size = None
    return name, size, kind, peer, fused


def same(what, found, expected):
    assert found == expected, f"{what}: found {found}, expected {expected}"


def check_counts(events, steps, kernels=4):
    names = Counter((event.get("cat"), event["name"]) for event in events)
    same("kernels", names["kernel", "spin(unsigned long)"], steps * kernels)
    same("NVTX ranges", names["nvtx", 'train "step"'], steps)
    same("steps", len(of_category(events, "step")), steps)
    for category, size in (("gpu_memcpy", 4096), ("gpu_memset", 1024)):
        ours = [e for e in of_category(events, category) if e["args"]["bytes"] == size]
        assert len(ours) >= steps, f"{category}: found {len(ours)} in {steps} steps"
    assert names["cuda_driver", "cuStreamSynchronize"] >= steps, "synchronisations are missing"
    launches = {
        event["args"]["correlation"]: event
        for event in of_category(events, "cuda_driver")
        if event["name"] == "cuLaunchKernel"
    }
    for kernel in (event for event in events if event["name"] == "spin(unsigned long)"):
        same("shape", (kernel["args"]["grid"], kernel["args"]["block"]), ([3, 2, 1], [32, 1, 1]))
        assert kernel["args"]["correlation"] in launches, "a kernel has no launch call"


def check_operations(events, rank, size, steps, abi, every_way=True):
    """`abi` is 0 where the hooks record them."""
    found = Counter()
    for event in of_category(events, "collective"):
        args = event["args"]
        peer = args.get("root", args.get("peer"))
        found[event["name"], args.get("bytes"), args["type"], peer, args.get("fused", 1)] += 1
        is_collective = "peer" not in args
        # From 2.29.2 NCCL tells only of a broadcast's call.
        if event["name"] != "nccl:broadcast" or abi < 5:
            same("has an algorithm", "algorithm" in args, abi > 0 and is_collective)
    expected = [as_abi_tells(one, abi) for one in operations_of_a_step(rank, size, every_way)]
    same("operations", found, Counter(expected * steps))


def check_joins(events):
    """Each has the times of an NCCL kernel, and each such kernel is used, in order."""
    kernels = {
        event["args"]["correlation"]: event
        for event in of_category(events, "kernel")
        if "nccl" in event["name"]
    }
    operations = of_category(events, "collective")
    uses = Counter(event["args"].get("correlation") for event in operations)
    same("kernels joined", set(uses), set(kernels))
    for event in operations:
        args, kernel = event["args"], kernels[event["args"]["correlation"]]
        same("times", (event["ts"], event["dur"]), (kernel["ts"], kernel["dur"]))
        assert args["queued_ns"] >= 0, "a collective starts before it is enqueued"
        same("operations in a kernel", uses[args["correlation"]], args.get("fused", 1))
    numbered = sorted(
        (event["args"]["group"], event["args"]["sequence"], event["args"]["correlation"])
        for event in operations
        if "sequence" in event["args"]
    )
    same("order of kernels", numbered, sorted(numbered, key=lambda entry: (entry[0], entry[2])))


def keys_of(events):
    return sorted(
        (args["group"], args["sequence"], event["name"], args.get("nccl_sequence"), args["count"])
        for event in of_category(events, "collective")
        if "sequence" in (args := event["args"])
    )


def check_keys(by_rank):
    keys = keys_of(by_rank[0])
    for group in {key[0] for key in keys}:
        numbers = [key[1] for key in keys if key[0] == group]
        same("sequence numbers", numbers, list(range(len(numbers))))
    for rank, events in by_rank.items():
        same(f"keys of rank {rank}", keys_of(events), keys)


def check_run(by_rank, result, steps, abi):
    """For the option every_way."""
    for rank, events in by_rank.items():
        check_counts(events, steps)
        check_operations(events, rank, len(by_rank), steps, abi)
        check_joins(events)
    check_keys(by_rank)
    same("collectives", result["collectives"], {"matched": 7 * steps, "unmatched": 0})
