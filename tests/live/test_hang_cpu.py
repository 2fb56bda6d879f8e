"""Real MPI and gloo jobs that hang."""

import json
import os
import signal

import pytest

from harness import BUILD, JOBS, TORCH_PYTHON, Case, ddptrace, kill_group, report, wait_until

STUCK = BUILD / "tests/jobs/mpi_stuck"


@pytest.mark.parallel
class HangCpu(Case):
    def await_hang(self, sequence):
        found = {}

        def hangs():
            done = ddptrace("report", "--format=json", "--hang-after=2", self.out, status=None)
            found.update(json.loads(done.stdout or "{}"))
            return found.get("hang") and found["hang"]["sequence"] == sequence

        wait_until(hangs)
        self.assertTrue(found["hang"]["still_running"])
        self.assertIsNone(report(self.out, "--hang-after=1h")["hang"])
        return found["hang"]

    def start(self, ranks, *command):
        launcher = self.background("mpirun", "-n", ranks, *self.record(*command))
        self.addCleanup(self.cancel, launcher)
        return launcher

    def cancel(self, launcher):
        if launcher.poll() is None:
            launcher.terminate()
            launcher.wait()
        kill_group(launcher)

    def ended_hang(self):
        wait_until(
            lambda: report(self.out)["hang"] and not report(self.out)["hang"]["still_running"]
        )
        return report(self.out)["hang"]

    def test_mpi_rank_that_never_enters(self):
        for fault in ("absent", "absent_from_request"):
            with self.subTest(fault):
                self.out = self.folder / fault
                launcher = self.start(3, STUCK, fault)
                self.assertEqual(self.await_hang(5)["absent_ranks"], [1])
                self.cancel(launcher)
                hang = self.ended_hang()
                self.assertEqual((hang["op"], hang["absent_ranks"]), ("allreduce", [1]))

    def test_mpi_rank_with_another_operation(self):
        self.start(3, STUCK, "barrier")
        hang = self.await_hang(5)
        self.assertEqual((hang["absent_ranks"], hang["mismatched_ranks"]), ([], [1]))
        self.assertEqual(hang["ranks"][1]["op"], "barrier")

    def test_a_stopped_process_and_sigkill_to_everything(self):
        launcher = self.start(2, STUCK, "stop")
        groups = [int(launcher.stdout.readline()) for _ in range(2)]
        self.assertIn("stopped by a signal", self.await_hang(5)["ranks"][1]["last"])
        for group in groups:
            os.killpg(group, signal.SIGKILL)
        self.assertEqual(self.ended_hang()["absent_ranks"], [1])

    def test_gloo_rank_stuck_in_its_data_loader(self):
        launcher = self.start(2, TORCH_PYTHON, JOBS / "torch_jobs.py", "stuck_in_loader")
        self.assertEqual(launcher.stdout.readline(), "stuck\n")
        # A finding on the steps before may speak of the loader too, before anything hangs.
        wait_until(lambda: "in the data loader" in str(report(self.out, "--hang-after=2")["hang"]))
        self.cancel(launcher)
        hang = self.ended_hang()
        self.assertEqual((hang["op"], hang["absent_ranks"]), ("allreduce", [1]))
        self.assertRegex(
            hang["ranks"][1]["last"], "in the data loader for .* last whole step was 4"
        )

    def test_gloo_timeout_that_ends_the_job(self):
        self.mpirun(2, TORCH_PYTHON, JOBS / "torch_jobs.py", "late_for_timeout", status=1)
        hang = self.ended_hang()
        self.assertEqual((hang["group"], hang["absent_ranks"]), ("gloo group 1", [1]))
        self.assert_warns(report(self.out), "1 collective failed")
