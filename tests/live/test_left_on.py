"""What lets a recording be left on: a cap on the disk, and windows of time."""

import shutil

import pytest

from harness import BUILD, Case, column, ddptrace, events_by_rank, report, wait_until

LOOP = BUILD / "tests/jobs/mpi_loop"
CALLS = 1_500_000


class LeftOn(Case):
    @pytest.mark.sanitized
    def test_the_oldest_data_is_dropped_to_keep_the_cap(self):
        config = {"max_file_mb": 1, "drop_oldest": True, "buffer_kb": 262144}
        self.mpirun(2, LOOP, "allreduce", CALLS, 0, 0, config=config)
        for rank in range(2):
            sizes = [path.stat().st_size for path in self.out.glob(f"*rank{rank}.*")]
            self.assertTrue(0.75 * 2**20 < sum(sizes) <= 2**20, sizes)
        result = report(self.out)
        self.assertEqual((result["world_size"], result["missing_ranks"]), (2, []))
        self.assertEqual(column(result, "ended"), ["exit status 0"] * 2)
        self.assertGreater(result["collectives"]["matched"], 50_000)
        self.assert_warns(result, "oldest parts are gone")
        self.assertEqual(column(result, "source"), ["reference", "shared clock"])
        self.assertFalse([w for w in result["warnings"] if "were lost" in w or "--run" in w])

        recent = report(self.out, "--last", "0.001s")
        self.assertLess(max(column(recent, "events")), min(column(result, "events")))

        parts = sorted(self.out.glob("*rank0.part*"), key=lambda path: path.stat().st_mtime_ns)
        alone = self.folder / "alone"
        alone.mkdir()
        for part in parts[-2:]:
            shutil.copy(part, alone)
        events = events_by_rank(self.merge(alone))[0]
        numbers = [event["args"]["sequence"] for event in events if event["cat"] == "collective"]
        self.assertEqual(numbers, list(range(numbers[0], CALLS)))

        parts[2].unlink()
        self.assert_warns(report(self.out), parts[3].name, "before this one is missing")

    def test_a_window_of_seconds(self):
        config = {"window": {"start_s": 5, "duration_s": 2}}
        command = self.record(LOOP, "allreduce", 10**6, 0, 10, config=config)
        job = self.background(*command, env={"OMPI_MCA_ess_singleton_isolated": 1})

        def closed():
            if ddptrace("report", self.out, status=None).returncode:
                return False
            before = report(self.out)["ranks"][0]
            wait_until(lambda: report(self.out)["ranks"][0]["events"] > before["events"] + 1)
            return 0 < before["collectives"] == report(self.out)["ranks"][0]["collectives"]

        wait_until(closed)
        self.assertIsNone(job.poll())
        events = [e for e in events_by_rank(self.merge(self.out))[0] if e["cat"] == "collective"]
        self.assertGreater(events[0]["args"]["sequence"], 0)
