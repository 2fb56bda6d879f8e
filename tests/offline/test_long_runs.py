"""What lets a recording be left on: a cap on the disk, windows of time, and --last."""

import shutil

from harness import BUILD, Case, column, ddptrace, events_by_rank, named, report, wait_until
from rank_files import STEP, RankFile
from simulator import Job, Simulation

LOOP = BUILD / "tests/jobs/mpi_loop"
CALLS = 1_500_000


class LongRuns(Case):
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

    def test_last_judges_only_the_end(self):
        for rank in range(3):
            file = RankFile(rank, 3, clock=5 * rank)
            for step in range(700):
                late = rank == (0 if step < 600 else 2)
                file.call(step, step + 0.5 + 0.4 * late, step + 0.91)
                file.add(STEP, step, 10**9, step)
            file.end(700, signal=0)
            file.write(self.out)
        recent = report(self.out, "--last", "1.5m")
        self.assertEqual((named(recent), recent["collectives"]["matched"]), ([2], 90))
        self.assertIn(0, named(report(self.out)))
        events = events_by_rank(self.merge(self.out, "--last", 10))[1]
        self.assertEqual(sum(event["cat"] == "collective" for event in events), 10)

    def test_last_serves_profiler_traces_too(self):
        Simulation(Job(ranks=2, steps=20)).write(self.out)
        whole, recent = report(self.out), report(self.out, "--last", "300ms")
        self.assertTrue(0 < recent["collectives"]["matched"] < whole["collectives"]["matched"] / 2)

    def test_a_wrong_time_is_wrong_usage(self):
        for value in ("", "0", "-5", "10x", "m", "1e3", "1.2.3", "nan"):
            for option in ("--last", "--hang-after"):
                self.assertIn(option, ddptrace("report", f"{option}={value}", ".", status=2).stderr)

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
