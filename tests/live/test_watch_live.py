"""watch beside real jobs. bench/watch.py times the same."""

import shutil
import unittest

import pytest

from gpu_rig import GpuCase
from harness import BUILD, TORCH_PYTHON, Case, finish, free_port, named, wait_until
from watching import JOB_COMMANDS, Watcher, status_is

POLITE = {"OMPI_MCA_mpi_yield_when_idle": 1}


def is_named(rank):
    return lambda line: rank in named(line)


def hangs_of(watcher):
    """Starting up can take longer than these tests' --hang-after, too."""
    return [text for text in watcher.events("hang") if "allreduce" in text]


class RealJobs(Case):
    def slow_down_and_hang(self, watcher):
        (self.folder / "slow").touch()
        self.assertEqual(named(watcher.next(is_named(1))), [1])
        (self.folder / "stuck").touch()
        self.assertEqual(watcher.next(status_is("hung"))["hang"]["culprit_ranks"], [1])

    def stop(self, launcher):
        (self.folder / "stop").touch()
        (self.folder / "stuck").unlink(missing_ok=True)
        finish(launcher)

    def test_hosts_that_share_no_folder_are_watched_through_rsync(self):
        if not shutil.which("rsync"):
            raise unittest.SkipTest("rsync is absent")
        job = [*JOB_COMMANDS["mpi"], self.folder, 80]
        hosts = [self.folder / "node0", self.folder / "node1"]
        first, second = (self.record(*job, out=host) for host in hosts)
        watcher = Watcher("--hang-after=2", self.out, begin=self.background)
        watcher.next(status_is("no_job"))
        self.out.mkdir()
        copy = 'rsync -rt --inplace --delete "$host" "$0"'
        self.background(
            "sh", "-c", f"while sleep 0.5; do for host; do {copy}; done; done", self.out, *hosts
        )
        launcher = self.background("mpirun", "-n", 1, *first, ":", "-n", 1, *second, env=POLITE)
        watcher.next(status_is("running"))
        self.slow_down_and_hang(watcher)
        self.stop(launcher)
        self.assertEqual(watcher.exit_status(), 0)
        self.assertEqual(
            (len(hangs_of(watcher)), watcher.events("warning")), (1, []), watcher.events()
        )

    @pytest.mark.sanitized
    def test_a_finding_and_a_hang_outlast_the_folder(self):
        watcher = Watcher("--hang-after=2", self.out, begin=self.background)
        launcher = self.background(
            "mpirun", "-n", 2, *self.record(*JOB_COMMANDS["mpi"], self.folder, 80)
        )
        watcher.next(status_is("running"))

        def delete_folder(part):
            shutil.rmtree(self.out.rename(self.folder / "gone"))
            wait_until(lambda: len(list(self.out.glob(f"[!.]*.part{part}.ddpt"))) == 2)

        delete_folder(1)
        self.slow_down_and_hang(watcher)
        delete_folder(2)
        watcher.passed = len(watcher.lines)
        for _ in range(3):
            self.assertEqual(watcher.next(bool)["hang"]["culprit_ranks"], [1])
        self.stop(launcher)
        self.assertEqual(watcher.exit_status(), 0)
        self.assertEqual((len(watcher.events("run")), len(hangs_of(watcher))), (1, 1))
        self.assertIn("deleted", "".join(watcher.events("warning")))
        self.assertEqual(named(watcher.lines[-1]), [1])

    def test_files_that_roll_over_are_followed_into_a_hang(self):
        watcher = Watcher("--hang-after=3", self.out, begin=self.background)
        watcher.next(status_is("no_job"))
        job = [BUILD / "tests/jobs/mpi_long_run", 25_000, 1, 0, 0, -1, "hang"]
        command = self.record(*job, config={"max_file_mb": 1, "buffer_kb": 131072})
        self.background("mpirun", "-n", 2, *command, env=POLITE)
        hang = watcher.next(lambda line: line["hang"] and line["hang"]["op"] == "allreduce")["hang"]
        self.assertEqual((hang["sequence"], hang["culprit_ranks"]), (20 * 25_000, [1]))
        self.assertEqual(list(self.out.glob("*rank0.ddpt")), [])
        self.assertEqual(len(watcher.events("run")), 1)

    @pytest.mark.plain_only
    def test_lines_of_code_and_an_elastic_restart(self):
        watcher = Watcher("--hang-after=2", "--linger=1h", self.out, begin=self.background)
        torchrun = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2"]
        meeting = ["--max_restarts=1", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
        job = [JOB_COMMANDS["gloo"][1], self.folder, 80]
        launcher = self.background(*self.record(*torchrun, *meeting, *job))
        # Only torchrun can end its workers, which have sessions of their own.
        self.addCleanup(lambda: launcher.poll() is None and (launcher.terminate(), launcher.wait()))
        first = watcher.next(status_is("running"))

        (self.folder / "slow").touch()
        line = watcher.next(lambda line: named(line) == [1] and line["findings"][0]["where"])
        self.assertEqual(line["findings"][0]["where"]["function"], "slow_read")
        (self.folder / "stuck").touch()
        hang = watcher.next(status_is("hung"))["hang"]
        self.assertEqual(hang["stacks"][0]["where"]["function"], "stuck_read")
        (self.folder / "crash").touch()
        (self.folder / "stuck").unlink()
        watcher.next(lambda line: line["run"] != first["run"] and status_is("running")(line))
        self.assertIn("rank 1", watcher.events("crash")[0])
        self.stop(launcher)
        self.assertEqual(watcher.next(status_is("ended"))["crash"], None)


class OnGpus(GpuCase):
    def test_a_slow_gpu_and_a_hang_at_light_detail(self):
        slow = ("kernel_us=2000", "slow=1", "gpu_ms=60")
        fault = ("fault=absent", "faulty=2", "fault_step=110", "steps=120")
        self.launch(
            *slow, *fault, config={"detail": "light", "sample_steps": 8, "sample_every": 20}
        )
        watcher = Watcher("--hang-after=3", self.out, begin=self.background)
        stragglers = watcher.next(named)["stragglers"]
        self.assertEqual([(each["rank"], each["cause"]) for each in stragglers], [(1, "compute")])
        self.assertEqual(watcher.next(status_is("hung"))["hang"]["culprit_ranks"], [2])
