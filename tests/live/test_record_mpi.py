"""Real MPI programs under real mpirun."""

import os
import resource
import shutil
import signal
import unittest
from collections import Counter
from pathlib import Path

import pytest

from harness import (
    BUILD,
    HYDRA,
    JOBS,
    Case,
    column,
    ddptrace,
    events_by_rank,
    finish,
    kill_group,
    named,
    report,
    run,
    wait_until,
)

LOOP = BUILD / "tests/jobs/mpi_loop"

# What one rank of mpi_every_collective does: (operation, bytes) and how often.
EVERY_COLLECTIVE = {
    ("barrier", None): 10,
    ("broadcast", 12): 1,
    ("allreduce", 16): 1,
    ("allreduce", 4): 10,
    ("allreduce", 8): 1,
    ("allreduce", None): 1,
    ("reduce", 8): 1,
    ("scan", 4): 2,
    ("reduce_scatter", 16): 2,
    ("allgather", 4): 2,
    ("alltoall", 16): 2,
    ("gather", 4): 2,
    ("scatter", 4): 2,
    ("neighbor_exchange", None): 1,
}


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.sanitized
class RecordMpi(Case):
    def test_the_demo_learns_and_its_slow_rank_is_named(self):
        trained = self.mpirun(4, BUILD / "examples/mpi_train", 60, 2, 60)
        self.assertRegex(trained.stdout, r"step  59: accuracy 9\d")
        self.assertEqual(trained.stderr, "")
        result = report(self.out)
        self.assertEqual((named(result), result["warnings"]), ([2], []))
        self.assertEqual(result["collectives"], {"matched": 65, "unmatched": 0})
        self.assertEqual(column(result, "source"), ["reference"] + ["shared clock"] * 3)
        self.assertEqual(len(list(self.out.iterdir())), 4)

    def check_every_collective(self):
        result = report(self.out)
        # Two of each rank's 38 are in groups of two, so there are 40 in all.
        self.assertEqual(result["collectives"], {"matched": 40, "unmatched": 0})
        self.assertEqual(result["warnings"], [])
        calls = [e for e in events_by_rank(self.merge(self.out))[1] if e["cat"] == "collective"]
        seen = Counter((e["name"].removeprefix("mpi:"), e["args"].get("bytes")) for e in calls)
        self.assertEqual(dict(seen), EVERY_COLLECTIVE)
        self.assertEqual({e["args"]["ranks"] for e in calls}, {"0-3", "1, 3", "0, 1"})

    @pytest.mark.parallel
    def test_every_collective_on_any_communicator(self):
        self.mpirun(4, BUILD / "tests/jobs/mpi_every_collective")
        self.check_every_collective()

    @unittest.skipUnless(shutil.which("mpicc.mpich"), "MPICH is not installed")
    @pytest.mark.parallel
    def test_the_same_library_serves_mpich(self):
        program = self.folder / "mpich"
        run("mpicc.mpich", JOBS / "mpi_every_collective.c", "-o", program)
        run(*HYDRA, "-n", 4, *self.record(program))
        self.check_every_collective()

    @pytest.mark.parallel
    def test_mpi_4_calls_exist_only_where_the_library_has_them(self):
        for suffix in ("", ".mpich") if shutil.which("mpicc.mpich") else ("",):
            program = self.folder / f"probing{suffix}"
            run(f"mpicc{suffix}", JOBS / "probes_for_mpi4.c", "-Wl,-z,now", "-o", program)
            launcher = [*HYDRA, "-n", 2] if suffix else ["mpirun", "-n", 2]
            plain = run(*launcher, program).stdout.count("wide")
            self.assertEqual(run(*launcher, *self.record(program)).stdout.count("wide"), plain)
            self.assertEqual(report(self.out)["collectives"], {"matched": 1, "unmatched": 0})

    @unittest.skipUnless(shutil.which("mpicc.mpich"), "MPICH is not installed")
    @pytest.mark.parallel
    def test_mpich_jobs_do_not_share_a_port(self):
        command = [*HYDRA, "-n", 2, *self.record("sh", "-c", "echo $MASTER_PORT")]
        ports = [run(*command).stdout.split() for _ in range(3)]
        self.assertEqual([len(set(pair)) for pair in ports], [1, 1, 1])
        self.assertGreater(len({pair[0] for pair in ports}), 1)

    @pytest.mark.parallel
    def test_fortran(self):
        run("mpifort", JOBS / "allreduce.f90", "-o", "fortran", cwd=self.folder)
        self.mpirun(2, self.folder / "fortran")
        self.assertEqual(report(self.out)["collectives"], {"matched": 2, "unmatched": 0})

    @pytest.mark.parallel
    def test_an_unknown_mpi_is_left_alone(self):
        library, program = self.folder / "libother.so", self.folder / "other"
        run("cc", "-shared", "-fPIC", JOBS / "other_mpi.c", "-o", library)
        run("cc", "-DPROGRAM", JOBS / "other_mpi.c", library, "-o", program)
        self.assertIn("neither Open MPI nor", run(*self.record(program)).stderr)

    def test_the_late_rank_is_named_in_other_patterns(self):
        for pattern in ("overlap", "reduce"):
            self.mpirun(3, LOOP, pattern, 20, 2, 80)
            self.assertEqual(named(report(self.out)), [2], pattern)

    @pytest.mark.parallel
    def test_a_new_run_stands_beside_the_old(self):
        self.mpirun(2, LOOP, "allreduce", 3, 0, 0)
        old = report(self.out)
        before = {path: path.read_bytes() for path in self.out.iterdir()}
        self.mpirun(2, "sh", "-c", f"{LOOP} allreduce 5 0 0; true")
        self.assertEqual({path: path.read_bytes() for path in before}, before)
        new = report(self.out)
        self.assertEqual(new["collectives"], {"matched": 5, "unmatched": 0})
        self.assertEqual(column(new, "ended"), ["exit status 0"] * 2)
        self.assert_warns(new, "newest", "--run", old["run"])
        self.assertEqual(report(self.out, "--run", old["run"]), old)
        self.assertIn(old["run"], ddptrace("report", self.out, "--run", "x", status=1).stderr)

    @pytest.mark.parallel
    def test_a_run_never_borrows_an_older_file(self):
        for _ in range(2):
            older = set(self.out.glob("*"))
            self.mpirun(2, LOOP, "allreduce", 3, 0, 0)
        (set(self.out.glob("*rank1*")) - older).pop().unlink()
        self.assertEqual(report(self.out)["missing_ranks"], [1])

    def hang(self):
        """Returns the launcher's process and the command's pid, with 7 collectives made."""
        command = self.record(LOOP, "allreduce", 7, 0, 0, "hang")
        process = self.background(*command, env={"OMPI_MCA_ess_singleton_isolated": 1})
        return process, int(process.stdout.readline().split()[1])

    def collectives_on_disk(self):
        done = ddptrace("report", self.out, status=None).returncode == 0
        return column(report(self.out), "collectives") if done else None

    @pytest.mark.parallel
    def test_sigkill_to_the_rank_loses_nothing(self):
        process, pid = self.hang()
        os.kill(pid, signal.SIGKILL)
        finish(process, -signal.SIGKILL)
        self.assertEqual(self.collectives_on_disk(), [7])
        self.assertEqual(column(report(self.out), "ended"), ["killed by signal 9"])

    @pytest.mark.parallel
    def test_a_running_rank_is_on_disk_and_survives_sigkill_to_all(self):
        process, _ = self.hang()
        wait_until(lambda: self.collectives_on_disk() == [7])
        events = column(report(self.out), "events")
        wait_until(lambda: column(report(self.out), "events") > events)  # a heartbeat
        kill_group(process)
        self.assertEqual(self.collectives_on_disk(), [7])
        self.assert_warns(report(self.out), ".ddpt", "no end record")

    @pytest.mark.parallel
    def test_the_job_outlives_its_recorder(self):
        script = f"echo ready; read line; exec {LOOP} allreduce 50 0 0"
        environment = {"OMPI_MCA_ess_singleton_isolated": 1}
        process = self.background(*self.record("sh", "-c", script), stdin=-1, env=environment)
        process.stdout.readline()
        os.kill(children_of(process.pid)[0], signal.SIGKILL)
        result = finish(process, stdin="go\n")
        self.assertEqual(result.stdout, "finished\n")
        self.assertIn("the recorder failed", result.stderr)

    def check_loss(self, recorded, reason):
        self.assertEqual(recorded.stdout, "finished\n")
        self.assertIn(reason, recorded.stderr)
        result = report(self.out)
        self.assert_warns(result, ".ddpt", "records were lost", reason)
        self.assertEqual(set(column(result, "ended")), {"exit status 0"})

    def test_a_full_buffer_costs_only_records(self):
        recorded = self.mpirun(1, LOOP, "allreduce", 200_000, 0, 0, config={"buffer_kb": 4})
        self.check_loss(recorded, "the buffer was full")

    def test_a_file_size_limit_costs_only_records(self):
        # The limit is lifted for the command, since Open MPI has files of its own.
        script = f"ulimit -S -f unlimited; exec {LOOP} allreduce 30000 0 0"

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))

        recorded = run(
            *self.record("sh", "-c", script),
            preexec_fn=limit_files,
            env={"OMPI_MCA_ess_singleton_isolated": 1},
        )
        self.check_loss(recorded, "could not be written")

    @pytest.mark.plain_only
    def test_a_full_disk_costs_only_records(self):
        small = self.folder / "small"
        small.mkdir()
        mount = f"mount -t tmpfs -o size=16k none {small}"
        if run("unshare", "-m", "sh", "-c", mount, status=None).returncode:
            self.skipTest("mounting needs root")
        words = " ".join(map(str, self.record(LOOP, "allreduce", 60_000, 0, 0, out=small)))
        script = f"{mount} && mpirun -n 1 {words} && cp -r {small} {self.out}"
        self.check_loss(run("unshare", "-m", "sh", "-c", script), "could not be written")
