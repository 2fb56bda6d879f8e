"""What a job leaves when all its processes are killed."""

import os
import random
import signal
import time
from pathlib import Path

from harness import BUILD, SANITIZED, Case, ddptrace, finish, named, report, wait_until


def descendants(pid):
    try:
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return []
    children = [int(child) for children in lists for child in children.split()]
    return children + [further for child in children for further in descendants(child)]


class KilledRuns(Case):
    def test_runs_killed_at_random_moments_stay_readable(self):
        rng = random.Random(1)
        # What a killed MPI leaves behind goes with the test's folder.
        private = dict.fromkeys(("TMPDIR", "OMPI_MCA_btl_vader_backing_directory"), self.folder)
        for number in range(10 if SANITIZED else 100):
            out = self.folder / f"run{number}"
            job = self.record(BUILD / "tests/jobs/mpi_loop", "allreduce", 10**9, 1, 1, out=out)
            launcher = self.background("mpirun", "-n", 2, *job, env=private)
            wait_until(lambda folder=out: list(folder.glob("*.ddpt")))
            time.sleep(rng.choice([0.002, 0.05, 0.7]) * rng.random())
            victims = [launcher.pid, *descendants(launcher.pid)]
            for pid in rng.sample(victims, len(victims)):
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            finish(launcher, None)
            # A kill can fall between the making of a file and its first write.
            files = [path for path in out.glob("*.ddpt") if path.stat().st_size]
            if not files:
                self.assertIn("the file is empty", ddptrace("report", out, status=1).stderr)
                continue
            for path in files:
                self.assertEqual(len(report(path)["ranks"]), 1)
            self.assertLessEqual(set(named(report(out))), {1} if len(files) == 2 else set())
            self.merge(out)
