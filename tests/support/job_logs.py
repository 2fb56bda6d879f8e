"""Writes the logs of failed jobs, in the words of each PyTorch release and launcher.

A log is a list of (rank, text); the rank is None for a launcher's own lines.
"""

from datetime import datetime, timedelta

START = datetime(2025, 3, 21, 2, 0, 0)
TIMEOUT = 600
RELEASES = (1, 2, 3, 4, 5, 6, 13)  # 2.N: each changed the wording
C10D = "/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py"
LOST_PEER = (
    "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer"
)


class Job:
    """`at` is in seconds from `start`. A group is (name, the rank's number in it)."""

    def __init__(self, release=6, start=START):
        self.release, self.start, self.lines = release, start, []

    def say(self, rank, *texts):
        self.lines += [(rank, line) for text in texts for line in text.split("\n")]
        return self

    def heading(self, rank, at):
        time = self.start + timedelta(seconds=at)
        stamp = f"{time.month}{time:%d %H:%M:%S}.123456789" if self.release >= 4 else ""
        label = f"[rank{rank}]:" if self.release >= 2 else ""
        return f"{label}[E{stamp} ProcessGroupNCCL.cpp:616] "

    def group(self, name, index):
        default = "(default_pg)" if name == 0 else ""
        if self.release <= 2:
            return f"[Rank {index}] "
        if self.release == 3:
            return f"[PG {min(name, 1)} Rank {index}] "
        if self.release == 4:
            return f"[PG {name} {default}{' ' * bool(default)}Rank {index}] "
        return f"[PG ID {min(name, 1)} PG GUID {name}{default} Rank {index}] "

    def times_out(self, ranks, seq=7, op="ALLREDUCE", sizes=(1024, 1024), **options):
        """With `name`, the ranks are members of that group, whose ranks are `members`."""
        name, at = options.get("name", 0), options.get("at", TIMEOUT)
        enqueued = options.get("enqueued", seq)
        for rank in ranks:
            index = options["members"].index(rank) if "members" in options else rank
            head, group = self.heading(rank, at), self.group(name, index)
            caught = (
                f"[Rank {index}] Watchdog caught collective operation timeout: WorkNCCL("
                f"SeqNum={seq}, OpType={op}, NumelIn={sizes[0]}, NumelOut={sizes[1]}, "
                f"Timeout(ms)={TIMEOUT}000) ran for {TIMEOUT * 1000 + (rank + at) % 97} "
                "milliseconds before timing out."
            )
            counts = f", last enqueued NCCL work: {enqueued}, last completed NCCL work: {seq - 1}."
            self.say(rank, head + caught)
            if self.release >= 6:
                started = f", last started work: {seq} ({op})" * (self.release >= 13)
                status = f"last enqueued work: {enqueued}{started}, last completed work: {seq - 1}"
                found = f" failure detected by watchdog at work sequence id: {seq} PG status: "
                self.say(rank, head + group + found + status)
                self.say(rank, head + "Stack trace of the failed collective: ")
                self.say(rank, f"#0 all_reduce from {C10D}:2806", "#1 step from /job/train.py:41")
                self.say(rank, "#2 <module> from /job/train.py:90", "")
            elif self.release >= 4:
                found = (
                    f"Exception (either an error or timeout) detected by watchdog at work: {seq}"
                )
                self.say(rank, head + group + found + counts)
            if 3 <= self.release <= 5:
                self.say(rank, f"{head}{group}Timeout at NCCL work: {seq}{counts}")
            self.watchdog_ends(rank, head + group, group, caught)
        return self

    def watchdog_ends(self, rank, head, group, why):
        thread = "NCCL" if self.release <= 2 else "Process group"
        ends = f"{thread} watchdog thread terminated with exception: {why}"
        self.say(rank, head + ends, "frame #0: c10::Error::Error() + 0x96 (0x1554 in libc10.so)")
        self.say(rank, "terminate called after throwing an instance of 'c10::DistBackendError'")
        return self.say(rank, f"  what():  {group}{ends}")

    def gpu_fails(self, rank, at=1):
        group = self.group(0, rank)
        why = "CUDA error: an illegal memory access was encountered"
        return self.watchdog_ends(rank, self.heading(rank, at) + group, group, why)

    def is_asked_to_dump(self, ranks, enqueued, completed=None, at=TIMEOUT + 1):
        completed = enqueued if completed is None else completed
        signal = "global dump signal from rank 0, and will start to dump the debug info"
        if self.release >= 6:
            signal = "dump signal due to a collective timeout from  rank 0 and we will try our best"
        counts = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
        for rank in ranks:
            self.say(
                rank, f"{self.heading(rank, at)}{self.group(0, rank)}Received a {signal}. {counts}"
            )
        return self

    def raises(self, rank, error="ValueError: the loss is not finite", call=None, caught=False):
        lines = ["Traceback (most recent call last):"]
        lines += ['  File "/job/train.py", line 90, in <module>', "    main()"]
        lines += ['  File "/job/train.py", line 57, in check_loss', "    check()", "    ^^^^^^^"]
        lines += [f'  File "{C10D}", line 2806, in {call}', "    work.wait()"] * bool(call)
        hook = f"[rank{rank}]: " * (self.release >= 3 and not caught)
        return self.say(rank, *(hook + line for line in [*lines, error]))

    def torchrun_says(self, at, text):
        time = self.start + timedelta(seconds=at)
        module = "torch.distributed.elastic.multiprocessing.api"
        if self.release <= 2:
            return self.say(None, f"[{time},408] {module}: [ERROR] {text}")
        path = module.replace(".", "/")
        return self.say(None, f"E{time:%m%d %H:%M:%S}.408000 99 {path}.py:869] {text}")

    def torchrun_ends(self, first, status, ranks, at=TIMEOUT + 2, restarts=False, also=None):
        """The node has those ranks. `also` gives others' statuses; torchrun ends the rest."""
        statuses, pid = (also or {}) | {first: status}, lambda rank: 4000 + 10 * at + rank
        for rank in set(ranks) - set(statuses):
            self.torchrun_says(at, f"Sending process {pid(rank)} closing signal SIGTERM")
        failed = f"failed (exitcode: {status}) local_rank: {first - ranks[0]} (pid: {pid(first)})"
        self.torchrun_says(at, f"{failed} of binary: /venv/bin/python")
        if restarts:
            return self
        self.say(
            None, "Traceback (most recent call last):", '  File "torchrun", line 8, in <module>'
        )
        self.say(None, "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
        self.say(None, "=" * 60, "train.py FAILED", "-" * 60, "Failures:")
        for rank, code in statuses.items():
            if rank == first:
                self.say(None, "-" * 60, "Root Cause (first observed failure):")
            self.say(None, "[0]:", f"  time      : {self.start:%F_%T}")
            self.say(None, f"  host      : node{ranks[0] // len(ranks)}")
            self.say(None, f"  rank      : {rank} (local_rank: {rank - ranks[0]})")
            self.say(None, f"  exitcode  : {code} (pid: {pid(rank)})", "  error_file: <N/A>")
        return self.say(None, "=" * 60)

    def srun_says(self, tasks, reason):
        return self.say(None, f"srun: error: node0: task{'s' * (len(tasks) > 1)} {tasks}: {reason}")

    def text(self, label=lambda rank: "", lines=None):
        lines = self.lines if lines is None else lines
        return "".join(f"{'' if rank is None else label(rank)}{line}\n" for rank, line in lines)

    def interleave(self, random):
        """Mixes the ranks' lines between two of a launcher's, keeping the order of each."""
        mixed, queues = [], {}
        for rank, line in [*self.lines, (None, "")]:
            while rank is None and queues:
                chosen = random.choice(sorted(queues))
                mixed.append((chosen, queues[chosen].pop(0)))
                queues = {key: queue for key, queue in queues.items() if queue}
            if rank is None:
                mixed.append((rank, line))
            else:
                queues.setdefault(rank, []).append(line)
        self.lines = mixed
        return self

    def write_by_rank(self, folder):
        folder.mkdir()
        for rank in {rank for rank, _ in self.lines}:
            name = "launcher.log" if rank is None else f"rank{rank}.log"
            (folder / name).write_text(self.text(lines=[x for x in self.lines if x[0] == rank]))
        return folder


LABELS = {
    "none": lambda rank: "",
    "srun": lambda rank: f"{rank:2}: ",
    "srun of nodes": lambda rank: f"{rank // 2}: ",
    "torchrun": lambda rank: f"[default{rank % 2}]:",
    "mpirun": lambda rank: f"[1,{rank}]<stderr>:",
    "mpich": lambda rank: f"[{rank}] ",
    "pdsh": lambda rank: f"node{rank // 2}: ",
    "ray": lambda rank: f"\x1b[36m(Worker pid={900 + rank}, ip=10.0.0.1)\x1b[0m ",
    "kubectl": lambda rank: f"[pod/trainer-{rank // 2}/main] 2025-03-21T09:10:00.123456789Z ",
}
