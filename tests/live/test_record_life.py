"""A rank's file from its start, and how it joins and fails."""

import json
import os
import signal
import sys

import pytest
from test_record_torch import torchrun

from gpu_rig import GpuCase
from harness import (
    BUILD,
    JOBS,
    TORCH_PYTHON,
    Case,
    column,
    ddptrace,
    events_by_rank,
    finish,
    free_port,
    report,
    run,
    wait_until,
)

MPI_LIFE = BUILD / "tests/jobs/mpi_life"
LOOP = [BUILD / "tests/jobs/mpi_loop", "allreduce", 5, 0, 0]
TORCH_LIFE = JOBS / "torch_life.py"
# Rank 1 runs the second argument, and the others the first.
WORKER = (
    "import os, sys, time; print(os.getpid(), flush=True);"
    "exec(sys.argv[1 + (os.environ['RANK'] == '1')])"
)
SLEEP = "time.sleep(600)"
# Starts two workers as torchrun does, but in no time, and once more for each further fault.
AGENT = f"""
import os, subprocess, sys, time
for fault in sys.argv[1:]:
    job = {{"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "2", "MASTER_PORT": "1"}}
    workers = [
        subprocess.Popen([sys.executable, "-c", {WORKER!r}, {SLEEP!r}, fault],
                         env={{**os.environ, **job, "RANK": rank}})
        for rank in "01"
    ]
    os.waitid(os.P_PID, workers[1].pid, os.WEXITED | os.WNOWAIT)
    time.sleep(0.5)
    workers[0].terminate()
    time.sleep(0.5)
    for worker in workers:
        worker.wait()
"""


class LifeCase(Case):
    def files(self):
        return sorted(self.out.glob("*.ddpt"))

    def live_report(self, condition):
        result = {}

        def holds():
            done = ddptrace("report", "--format=json", "--hang-after=1", self.out, status=None)
            result.update(json.loads(done.stdout or "{}"))
            return result and condition(result)

        wait_until(holds, lambda: result)
        return result

    def start_mpirun(self, ranks, *command):
        job = self.background("mpirun", "-n", ranks, *self.record(*command))
        self.addCleanup(lambda: (job.terminate(), job.communicate()))
        return job

    def assert_crash(self, rank, exception, function):
        crash = report(self.out)["crash"]
        self.assertEqual((crash["rank"], crash["exception"]), (rank, exception))
        self.assertEqual(crash["where"]["function"], function)
        return crash


@pytest.mark.parallel
@pytest.mark.sanitized
class BeforeJoining(LifeCase):
    def test_the_file_follows_a_wrapper_to_the_rank(self):
        script = '"$0" -c pass; uname > /dev/null; "$0" -c "$@"; true'
        job = self.start_mpirun(2, "sh", "-c", script, sys.executable, WORKER, SLEEP, SLEEP)
        pids = {int(job.stdout.readline()) for _ in range(2)}
        result = self.live_report(
            lambda now: (
                {rank["pid"] for rank in (now["hang"] or {"stacks": []})["stacks"]} & pids
                and len(now["ranks"]) == 2
            )
        )
        self.assertEqual((result["world_size"], len(self.files())), (2, 2))

    def test_a_rank_that_is_late_for_mpi_init(self):
        job = self.start_mpirun(3, MPI_LIFE, "late")
        hang = self.live_report(lambda now: (now["hang"] or {}).get("entered_ranks") == [0, 2])
        self.assertEqual((hang["hang"]["kind"], hang["hang"]["culprit_ranks"]), ("start_up", [1]))
        # One that gives up there is a victim, and was captured.
        os.kill(int(job.stdout.readline()), signal.SIGUSR1)
        self.assertNotIn("nothing was captured", job.communicate(timeout=60)[1])
        result = report(self.out)
        self.assertEqual(
            (result["crash"], (result["hang"] or result["waiting"])["culprit_ranks"]), (None, [1])
        )

    def test_groups_are_compared_between_ranks_that_made_different_ones(self):
        self.start_mpirun(3, MPI_LIFE, "skips")
        hang = self.live_report(
            lambda now: (
                now["hang"]
                and (now["hang"]["kind"], now["hang"]["entered_ranks"]) == ("making_group", [0])
                and now["hang"]["absent_ranks"] == [1]
            )
        )["hang"]
        self.assertEqual(hang["culprit_ranks"], [1])

    def test_helpers_around_a_rank_leave_no_file(self):
        script = '"$0" -c "1 / 0" 2> /dev/null; "$@"; "$0" -c pass'
        self.mpirun(2, "sh", "-c", script, sys.executable, *LOOP)
        result = report(self.out)
        self.assertEqual((result["crash"], result["warnings"], len(self.files())), (None, [], 2))
        self.assertEqual(len(list(self.out.iterdir())), 2)

    def test_around_mpirun_its_ranks_are_the_files(self):
        run(*self.record("mpirun", "-n", 2, *LOOP))
        self.assertEqual((column(report(self.out), "rank"), len(self.files())), ([0, 1], 2))

    def test_the_time_before_joining_is_outside_the_window(self):
        self.mpirun(2, "sh", "-c", 'sleep 0.3; exec "$@"', "sh", *LOOP)
        for events in events_by_rank(self.merge(self.out)).values():
            (start,) = [event["ts"] for event in events if event["name"] == "start"]
            self.assertEqual(start, min(event["ts"] for event in events))
        self.assertEqual(report(self.out)["warnings"], [])

    def test_each_restart_is_a_run_though_no_rank_joined(self):
        faults = ["time.sleep(1); {}['key']", "time.sleep(1); os.abort()"]
        run(*self.record(sys.executable, "-c", AGENT, *faults), cwd=self.folder)
        second = report(self.out)
        self.assertEqual((len(self.files()), column(second, "rank")), (4, [0, 1]))
        self.assertEqual((second["crash"]["rank"], second["crash"]["signal"]), (1, signal.SIGABRT))
        (others,) = [warning for warning in second["warnings"] if "--run" in warning]
        first = report(self.out, "--run", others.split("--run: ")[1].split()[0])["crash"]
        self.assertEqual(
            (first["rank"], first["exception"], first["exit_status"]), (1, "KeyError", 1)
        )


class BeforeNccl(GpuCase, LifeCase):
    def test_ranks_wait_in_nccl_for_one_that_never_starts_cuda(self):
        launcher = {"WORLD_SIZE": 3, "MASTER_PORT": free_port()}
        self.launch(ranks=2, env=launcher)
        self.background(*self.record("sleep", 600), env=launcher | {"RANK": 2})
        hang = self.live_report(
            lambda now: (
                (now["hang"] or {}).get("entered_ranks") == [0, 1] and not now["missing_ranks"]
            )
        )["hang"]
        self.assertEqual((hang["kind"], hang["culprit_ranks"]), ("making_group", [2]))


@pytest.mark.parallel
class Failures(LifeCase):
    @pytest.mark.sanitized
    def test_mpi_abort(self):
        self.mpirun(3, MPI_LIFE, "aborts", status=None)
        crash = report(self.out)["crash"]
        self.assertEqual(
            (crash["rank"], crash["exception"], crash["message"]), (1, "MPI_Abort", "error code 7")
        )

    def test_a_victim_of_a_finally_clause_does_not_look_first(self):
        run(*self.record(*torchrun(), TORCH_LIFE, "raises"), status=1)
        crash = self.assert_crash(1, "ValueError", "bad_batch")
        self.assertEqual(crash["message"], ("bad batch " + "x" * 1000)[:1000])
        self.assertEqual(len(self.files()), 2)

    def test_an_exception_in_a_loaders_worker(self):
        run(*self.record(TORCH_PYTHON, TORCH_LIFE, "loads"), status=1)
        crash = self.assert_crash(0, "KeyError", "__getitem__")
        self.assertEqual(crash["message"], "'label' (in DataLoader worker process 0)")
        self.assertEqual(crash["stack_source"], "traceback")
        self.assertIn("loads", [frame["function"] for frame in crash["frames"]])

    def test_an_exception_that_spawn_catches(self):
        run(*self.record(TORCH_PYTHON, TORCH_LIFE, "spawns", self.folder / "store"), status=1)
        self.assert_crash(1, "ValueError", "bad_batch")
        self.assertEqual(len(self.files()), 2)

    def test_multiprocessing_prints_what_it_would_have(self):
        job = [TORCH_PYTHON, TORCH_LIFE, "forks"]
        plain = self.background(*job, self.folder / "plain")
        recorded = run(*self.record(*job, self.folder / "store"))
        self.assert_crash(1, "ValueError", "bad_batch")
        self.assertEqual(
            recorded.stderr.split("Process ")[1], finish(plain).stderr.split("Process ")[1]
        )

    def test_the_jobs_own_excepthook_decides_what_is_printed(self):
        script = (
            "import os, sys, torch\n"
            "assert sys.excepthook is sys.__excepthook__\n"
            "sys.excepthook = lambda *_: (print('mine', flush=True), os._exit(5))\n"
            "def fail(): raise OSError('no disk')\n"
            "fail()"
        )
        (self.folder / "job.py").write_text(script)
        done = run(*self.record(TORCH_PYTHON, self.folder / "job.py"), status=5)
        self.assertEqual((done.stdout, "Traceback" in done.stderr), ("mine\n", False))
        self.assertEqual(self.assert_crash(0, "OSError", "fail")["message"], "no disk")
