"""watch beside real jobs. bench/watch.py times the same."""

import shutil
import unittest

import pytest
from harness import Case, finish, free_port, named, TORCH_PYTHON
from watching import JOB_COMMANDS, Watcher, status_is


class RealJobs(Case):
    def test_hosts_that_share_no_folder_are_watched_through_rsync(self):
        if not shutil.which("rsync"):
            raise unittest.SkipTest("rsync is absent")
        job = [*JOB_COMMANDS["mpi"], self.folder, 80]
        hosts = [self.folder / "node0", self.folder / "node1"]
        first, second = (self.record(*job, out=host) for host in hosts)
        watcher = Watcher("--hang-after=2", self.out, begin=self.background)
        watcher.next(status_is("no_job"))
        self.out.mkdir()
        loop = (
            'while sleep 0.5; do for host; do rsync -r --inplace --delete "$host" "$0"; done; done'
        )
        self.background("sh", "-c", loop, self.out, *hosts)
        launcher = self.background("mpirun", "-n", 1, *first, ":", "-n", 1, *second)
        watcher.next(status_is("running"))

        (self.folder / "slow").touch()
        self.assertEqual(named(watcher.next(named)), [1])
        (self.folder / "stuck").touch()
        self.assertEqual(watcher.next(status_is("hung"))["hang"]["culprit_ranks"], [1])
        (self.folder / "stop").touch()
        (self.folder / "stuck").unlink()
        finish(launcher)
        self.assertEqual(watcher.exit_status(), 0)
        self.assertEqual((len(watcher.events("hang")), watcher.events("warning")), (1, []))

    @pytest.mark.plain_only
    def test_lines_of_code_and_an_elastic_restart(self):
        watcher = Watcher("--hang-after=2", "--linger=1h", self.out, begin=self.background)
        torchrun = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2"]
        meeting = ["--max_restarts=1", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
        job = [JOB_COMMANDS["gloo"][1], self.folder, 80]
        self.background(*self.record(*torchrun, *meeting, *job))
        first = watcher.next(status_is("running"))

        (self.folder / "slow").touch()
        line = watcher.next(lambda line: named(line) and line["findings"][0]["where"])
        self.assertEqual(
            (named(line), line["findings"][0]["where"]["function"]), ([1], "slow_read")
        )
        (self.folder / "stuck").touch()
        hang = watcher.next(status_is("hung"))["hang"]
        self.assertEqual(hang["stacks"][0]["where"]["function"], "stuck_read")
        (self.folder / "crash").touch()
        (self.folder / "stuck").unlink()
        watcher.next(lambda line: line["run"] != first["run"] and line["world_size"] == 2)
        self.assertIn("rank 1", watcher.events("crash")[0])
