"""--last, for recordings that are left on."""

from gpusim import plain_job, simulate
from harness import Case, ddptrace, events_by_rank, named, report
from rank_files import STEP, RankFile


class LongRuns(Case):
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
        simulate(plain_job(ranks=2, steps=20)).write(self.out)
        whole, recent = report(self.out), report(self.out, "--last", "300ms")
        self.assertTrue(0 < recent["collectives"]["matched"] < whole["collectives"]["matched"] / 2)

    def test_a_wrong_time_is_wrong_usage(self):
        for value in ("", "0", "-5", "10x", "m", "1e3", "1.2.3", "nan"):
            for option in ("--last", "--hang-after"):
                self.assertIn(option, ddptrace("report", f"{option}={value}", ".", status=2).stderr)
