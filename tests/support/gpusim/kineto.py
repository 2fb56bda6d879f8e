"""Writes a run as the PyTorch profiler of the job's era would. Text is built by hand for speed."""

import json
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

from . import damage
from .programs import COLLECTION, COMM, COPY, ELEMENT_BYTES, KERNEL, LOAD, PAUSE, WAIT

BASE_NS = 1_735_689_600 * 10**9
START_NS = 86_400 * 10**9  # of the job, after the base
COMPUTE_STREAM = 7
LISTED_RANKS = 30  # PyTorch shortens longer lists of members
CATEGORIES_2021 = {
    "kernel": "Kernel",
    "cuda_runtime": "Runtime",
    "gpu_memcpy": "Memcpy",
    "python_function": "python_function",
}
# By "Collective name": the dispatcher's operator, the span and the kernel.
NCCL_NAMES = {
    "allreduce": ("allreduce_", "all_reduce", "AllReduce"),
    "broadcast": ("broadcast_", "broadcast", "Broadcast"),
    "_allgather_base": ("_allgather_base_", "_all_gather_base", "AllGather"),
    "_reduce_scatter_base": ("_reduce_scatter_base_", "_reduce_scatter_base", "ReduceScatter"),
    "all_to_all": ("alltoall_base_", "all_to_all", "SendRecv"),
    "send": ("send", "send", "SendRecv"),
    "recv": ("recv_", "recv", "SendRecv"),
    "coalesced": (None, "coalesced", "SendRecv"),
}


def name_groups(job):
    names = {range(job.ranks): "0"}
    for kind in ("dp", "tp", "pp", "shard", "replica"):
        for rank in range(job.ranks):
            names.setdefault(job.group_of(kind, rank), str(len(names)))
    return names


@cache
def group_config(name, members):
    return json.dumps({"pg_name": name, "pg_size": len(members), "ranks": list(members)})


def write(run, folder, ranks):
    folder, names = Path(folder), name_groups(run.job)
    folder.mkdir(parents=True, exist_ok=True)
    for rank in ranks:
        trace = RankTrace(run, rank, names)
        (folder / f"rank{rank}.json").write_text(trace.with_header(trace.body()))


class RankTrace:
    def __init__(self, run, rank, group_names):
        self.run, self.job, self.rank, self.group_names = run, run.job, rank, group_names
        self.modern, self.from_2021 = run.job.era in ("new", "named"), run.job.era == "2021"
        self.offset_ns, self.rate = damage.clock(run, rank)
        self.offset_ns += START_NS if self.modern else BASE_NS + START_NS
        self.pid, self.device = 41_000 + 7 * rank, rank % run.job.ranks_per_host
        self.id_key = "external id" if self.from_2021 else "External id"
        self.events, self.streams, self.groups = [], {}, {}
        self.sequences, self.sequence_of = Counter(), {}
        self.lost = {call for call, is_lost in damage.collectives(run, rank) if is_lost}
        self.ids, self.correlations = count(1), count(1_000 + 37 * rank, 3)
        self.tid, self.host_is_traced, self.gpu_traced_from = self.pid, False, 0

    def body(self):
        job, timeline = self.job, self.run.timelines[self.rank]
        window = damage.window(job, self.rank)
        opens = timeline.host_span[window[0]][0]
        for step, rows in timeline.rows.items():
            if step <= window[-1]:
                self.host_is_traced = step in window
                self.gpu_traced_from = opens if step in window or job.early_kernels else None
                self.add_step(step, rows, *timeline.host_span[step])
        # Stopping the profiler waits for the GPU.
        closes = timeline.host_span[window[-1]][1] + 50_000
        drained = max(closes, timeline.gpu_end[window[-1]]) + 10_000
        if not job.sparse:
            self.runtime("cudaDeviceSynchronize", closes, drained, 0)
        damage.lose_and_shuffle(job, self.rank, self.events)
        name = {"name": "process_name", "ph": "M", "pid": self.pid, "tid": 0}
        return ",\n".join([json.dumps({**name, "args": {"name": "python"}}), *self.events])

    def with_header(self, body):
        """The header lists the groups that `group` has been asked for."""
        info = {"backend": "nccl", "rank": self.rank, "world_size": self.job.ranks}
        header = {"schemaVersion": 1, "distributedInfo": info}
        if self.job.host_names:
            header["host_name"] = f"node{self.rank // self.job.ranks_per_host:03}"
        if self.modern:
            header["baseTimeNanoseconds"] = BASE_NS
        if self.modern and not self.job.sparse:
            info["pg_config"] = []
        used = {range(self.job.ranks), *(members for members, _ in self.groups.values())}
        named = sorted((int(self.group_names[members]), members) for members in used)
        configs = ", ".join(group_config(str(name), members) for name, members in named)
        text = json.dumps(header).replace('"pg_config": []', f'"pg_config": [{configs}]')
        return f'{text[:-1]}, "traceEvents": [\n{body}\n]}}\n'

    def add_step(self, step, rows, begin, end):
        for row in rows:
            op = row[0]
            on_autograd_thread = op.phase == "backward" and self.job.autograd_thread
            self.tid = self.pid + 500 if on_autograd_thread else self.pid
            if op.kind == COMM or not self.job.sparse:
                self.WRITERS[op.kind](self, *row)
            elif op.kind == KERNEL:
                self.gpu("kernel", op.kernel, COMPUTE_STREAM, *row[-2:], '"block":[128,1,1]')
        self.tid = self.pid
        if not self.job.sparse:
            update = [row for row in rows if row[0].phase == "optimizer"]
            name = "Optimizer.step#AdamW.step"
            self.host("user_annotation", name, update[0][1] - 2_000, update[-1][4] + 2_000)
        if self.job.step_marks:
            number = self.run.first_step_number + step
            self.host("user_annotation", f"ProfilerStep#{number}", begin, end)

    def add_kernel(self, op, begin, call, returned, end, start, finish):
        dims = self.dims(f"[{op.rows},1024],[1024,1024]")
        owner = self.host("cpu_op", op.name, begin, end, dims)
        ids = self.runtime("cudaLaunchKernel", call, returned, owner)
        args = f'{ids},"grid":[{op.grid},1,1],"block":[128,1,1]'
        self.gpu("kernel", op.kernel, COMPUTE_STREAM, start, finish, args)

    def add_copy(self, op, begin, call, returned, end, start, finish):
        owner = self.host("cpu_op", op.name, begin, end, self.dims(f"[{op.elements}]"))
        ids = self.runtime("cudaMemcpyAsync", call, returned, owner)
        args = f'{ids},"bytes":{op.elements * ELEMENT_BYTES}'
        self.gpu("gpu_memcpy", op.kernel, COMPUTE_STREAM, start, finish, args)
        if op.blocking:
            self.runtime("cudaStreamSynchronize", returned + 1_000, finish + 4_000, owner)

    def add_load(self, op, begin, call, returned, end, *_):
        self.host("user_annotation", op.name, begin, end)

    def add_pause(self, op, begin, call, returned, end, *_):
        if op.name:
            category = "python_function" if op.name == COLLECTION else "user_annotation"
            self.host(category, op.name, begin, end)

    def add_wait(self, op, begin, call, returned, end, *_):
        owner = 0
        if self.modern:
            args = self.comm_args("wait", op.after.group, 0, self.sequence_of[op.after])
            owner = self.host("cpu_op", "record_param_comms", begin, end, args)
        self.runtime("cudaStreamWaitEvent", call, returned, owner)

    def add_comm(self, op, begin, call, returned, end, start, collective):
        # A process group counts its sends and receives apart, and each rank counts its own, so
        # those numbers need not agree between the two ends.
        members = self.group(op.group)[0]
        self.sequences[members, bool(op.peer)] += 1
        sequence = self.sequence_of[op] = self.sequences[members, bool(op.peer)]
        if collective in self.lost:
            return
        if self.job.sparse:
            # With no other launch in sight, only a prompt one shows that the GPU has no backlog.
            # Tensor-parallel calls take turns with the others, as a thread makes one at a time.
            begin = start - start % 40_000 - 40_000 + 20_000 * (op.group == "tp")
            call, returned, end = begin + 10_000, begin + 14_000, begin + 18_000
        operator, span, kernel = NCCL_NAMES[op.name]
        elements = op.elements // len(members) if op.name == "_allgather_base" else op.elements
        tick, tail = (call - begin) // 10, (end - returned) // 4
        args, dims = "", self.dims(f"[{elements}]")
        dims += ',"Input type":["float"]' if dims and self.job.sparse else ""
        if op.name == "coalesced":
            dims = ""
            for index, part in enumerate(op.parts):
                at = begin + 3 * index * tick
                self.record_call(op, part, elements, sequence, at, at + 2 * tick)
        elif self.modern:
            self.host("cpu_op", f"c10d::{operator}", begin, end)
            args = self.record_call(op, op.name, elements, sequence, begin + tick, end - tail)
        elif self.job.era == "sized":
            inputs = f'["","{sequence}","94","0","","[]","[]","{len(members)}"]'
            self.host("cpu_op", "record_param_comms", begin, end, f',"Concrete Inputs":{inputs}')
        if op.name in ("send", "recv"):
            stage = self.job.stage_of(self.rank)
            span += f" {stage}{'->' if op.name == 'send' else '<-'}{stage + op.peer}"
        owner = self.host("user_annotation", f"nccl:{span}", call - 3 * tick, returned + tail, dims)
        self.runtime("cudaStreamWaitEvent", call - 2 * tick, call - tick, owner)
        launch = "cuLaunchKernel" if self.modern else "cudaLaunchKernel"
        ids = self.runtime(launch, call, returned, owner)
        if self.job.sparse:
            kernel, args = "ncclDevKernel_Generic", ""
        elif not self.modern:
            kernel = f"ncclKernel_{kernel}_RING_LL_Sum_float(ncclWorkElem)"
        else:
            flavour = "_Sum_f32" if "Reduce" in kernel else ""
            flavour += "" if kernel == "SendRecv" else "_RING_LL"
            kernel = f"ncclDevKernel_{kernel}{flavour}(ncclDevKernelArgsStorage<4096ul>)"
        stream = self.streams.setdefault((members, op.stream), 20 + 4 * len(self.streams))
        args = f'{ids},"grid":[16,1,1],"block":[512,1,1]{args}'
        self.gpu("kernel", kernel, stream, start, collective.ends[self.rank], args)

    WRITERS = {
        KERNEL: add_kernel,
        COPY: add_copy,
        LOAD: add_load,
        PAUSE: add_pause,
        WAIT: add_wait,
        COMM: add_comm,
    }

    def record_call(self, op, name, elements, sequence, begin, end):
        """Adds the record_param_comms of a call and returns its arguments."""
        if not self.modern:
            return ""
        output = op.elements
        if name == "_reduce_scatter_base":
            output //= len(self.group(op.group)[0])
        args = self.comm_args(name, op.group, elements, sequence) + f',"Out msg nelems":{output}'
        if op.peer:
            peer = self.rank + op.peer * self.job.stage_width
            args += f',"{"Dst" if name == "send" else "Src"} Rank":{peer}'
        self.host("cpu_op", "record_param_comms", begin, end, args)
        return args

    def comm_args(self, name, kind, elements, sequence):
        args = f',"Collective name":"{name}","In msg nelems":{elements}{self.group(kind)[1]}'
        return f'{args},"Seq":{sequence}' if self.job.era == "new" else args

    def group(self, kind):
        """The group's members, and the arguments that describe it."""
        if kind not in self.groups:
            members = self.job.group_of(kind, self.rank)
            listed = list(members)
            if len(listed) > LISTED_RANKS:
                listed[LISTED_RANKS - 1 : -1] = ["..."]
            args = (
                f',"dtype":"Float","Group size":{len(members)}'
                f',"Process Group Name":"{self.group_names[members]}"'
                f',"Process Group Ranks":"[{", ".join(map(str, listed))}]"'
            )
            self.groups[kind] = (members, args)
        return self.groups[kind]

    def dims(self, shapes):
        return f',"Input Dims":[{shapes}]' if self.job.shapes else ""

    def host(self, category, name, begin, end, args=""):
        number = next(self.ids)
        if self.host_is_traced:
            self.add(
                category, name, self.pid, self.tid, begin, end, f'"External id":{number}{args}'
            )
        return number

    def runtime(self, name, begin, end, owner):
        """Adds a CUDA call and returns the arguments that link GPU work to it."""
        ids = f'"{self.id_key}":{owner},"correlation":{next(self.correlations)}'
        if self.host_is_traced:
            category = "cuda_runtime" if name.startswith("cuda") else "cuda_driver"
            self.add(category, name, self.pid, self.tid, begin, end, ids)
        return ids

    def gpu(self, category, name, stream, begin, end, args):
        if self.gpu_traced_from is not None and begin >= self.gpu_traced_from:
            args = f'"device":{self.device},"stream":{stream},{args}'
            tid = f"stream {stream}" if self.from_2021 else stream
            self.add(category, name, self.device, tid, begin, end, args)

    def add(self, category, name, pid, tid, begin, end, args):
        begin, end = self.offset_ns + int(begin * self.rate), self.offset_ns + int(end * self.rate)
        if self.modern:
            times = f'"ts":{begin / 1000:.3f},"dur":{(end - begin) / 1000:.3f}'
        else:
            times = f'"ts":{begin // 1000},"dur":{end // 1000 - begin // 1000}'
            if self.from_2021:
                category, tid = CATEGORIES_2021.get(category, "Operator"), f'"{tid}"'
        self.events.append(
            f'{{"ph":"X","cat":"{category}","name":"{name}","pid":{pid},"tid":{tid},{times},'
            f'"args":{{{args}}}}}'
        )
