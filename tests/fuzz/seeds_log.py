"""Seeds for fuzz_log.c."""

from job_logs import LABELS, LOST_PEER, RELEASES, Job


def seeds(scratch):
    for release, label in zip(RELEASES, LABELS.values()):
        job = Job(release).raises(1).torchrun_ends(1, 1, range(4), 5, restarts=True)
        job.say(2, "n0:7:9 [0] NCCL INFO comm 0x5 rank 2 nranks 4 cudaDev 0")
        job.times_out([0]).times_out([1], op="RECV").times_out([3], name=2, members=[1, 3])
        yield job.is_asked_to_dump([2], 6).torchrun_ends(0, -6, range(4)).text(label).encode()
    crash = Job().raises(0, LOST_PEER, "all_reduce").gpu_fails(1).srun_says("2-3", "Killed")
    crash.say(None, "mpirun noticed that process rank 2 with PID 0 on node n exited on signal 9 (")
    hang = Job(5).times_out([0, 1], op="_ALLGATHER_BASE", sizes=(2, 8))
    hang.say(0, "[2, 3] finished collective #6, but didn't join collective #7")
    hang.say(3, "[rank3]:[TC][rank=3][name=0] Operation timed out after 9000 ms")
    yield f"{crash.text()}\n@@\n{hang.text()}".encode()
    yield Job(1).times_out([0]).text().splitlines(True)[0].encode()  # it names nothing
