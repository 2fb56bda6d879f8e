"""What `report` makes of the summary of steps whose records are gone."""

import re
import unittest

import pytest

from browser import CHROMIUM, Browser
from harness import MS, SECOND, Case, ddptrace, report
from old_steps import FIRST_DETAILED, STEPS_EACH, write_long_job
from rank_files import STEP, RankFile


def late_in(periods, ranks=range(4), by=40_000):
    return lambda period, rank: by * (period in periods and rank in ranks)


class History(Case):
    def events(self, **job):
        self.out = self.folder / f"run{len(list(self.folder.iterdir()))}"
        self.result = report(write_long_job(self.out, **job))
        return self.result["history"]["events"]

    def test_a_healthy_job_has_its_extent_and_no_event(self):
        for seed in range(12):
            self.assertEqual(self.events(noise=0.01 * (seed % 6), seed=seed), [], seed)
        history = self.result["history"]
        detail = history["detail"]["first_step"], history["detail"]["last_step"]
        self.assertEqual(detail, (FIRST_DETAILED, FIRST_DETAILED + 49))
        self.assertEqual(sum(period["count"] for period in history["periods"]), FIRST_DETAILED)
        text = ddptrace("report", "--fail-on", "finding", self.out).stdout
        self.assertIn(f"Detail covers steps {detail[0]} to {detail[1]}, and a summary the", text)
        self.assertIn("Step time over the run", text)

    def test_a_job_that_got_slow_long_ago_is_not_called_fine(self):
        (event,) = self.events(late=late_in(range(30, 100)), noise=0.01, present=0.14)
        self.assertEqual((event["kind"], event["lasts"], event["ranks"]), ("slowdown", True, []))
        self.assertEqual(event["first_step"], 30 * STEPS_EACH)
        self.assertAlmostEqual(event["step_ns"], 140 * MS, delta=MS)
        self.assertTrue(self.result["summary"].startswith("The job has been slower since about"))
        ddptrace("report", "--fail-on", "slowdown", self.out, status=4)

    def test_nor_one_that_got_slow_just_before_its_detail(self):
        (event,) = self.events(late=late_in([99]), noise=0.01, present=0.14)
        self.assertEqual((event["first_step"], event["lasts"]), (99 * STEPS_EACH, True))

    def test_a_rank_that_was_late_for_a_time_is_named_with_its_cause(self):
        (event,) = self.events(late=late_in(range(20, 40), [2]), noise=0.01, loads=True)
        self.assertEqual((event["ranks"], event["cause"], event["lasts"]), ([2], "input", False))
        self.assertEqual(event["last_step"], 40 * STEPS_EACH - 1)
        self.assertIn("probably waited for rank 2", self.result["summary"])
        ddptrace("report", "--fail-on", "slowdown", self.out)

    def test_also_one_that_was_late_until_the_detail(self):
        (event,) = self.events(late=late_in(range(100), [3]))
        self.assertEqual((event["ranks"], event["lasts"]), ([3], False))

    def test_a_stage_that_always_waits_least_is_not_named(self):
        waits = [60_000, 40_000, 20_000, 0]
        (event,) = self.events(late=late_in(range(20, 40), [1]), waits=waits)
        self.assertEqual(event["ranks"], [1])
        (event,) = self.events(late=late_in(range(20, 40)), waits=waits)
        self.assertEqual(event["ranks"], [])

    def test_a_mild_slowdown_hides_no_worse_one(self):
        mild, bad = late_in(range(20, 100), by=15_000), late_in(range(50, 55), [1], by=300_000)
        events = self.events(late=lambda *at: mild(*at) + bad(*at), present=0.115)
        self.assertEqual([e["first_step"] // STEPS_EACH for e in events], [20, 50])
        self.assertEqual([e["ranks"] for e in events], [[], [1]])
        self.assertEqual([e["step_ns"] // MS for e in events], [115, 415])

    def test_a_stall_is_no_slowdown(self):
        for in_checkpoint, cause in ((False, None), (True, "pause")):
            (event,) = self.events(stall=(777_777, 1, 1800, in_checkpoint))
            found = [event[key] for key in ("kind", "first_step", "ranks", "cause", "lost_ns")]
            self.assertEqual(found, ["stall", 777_777, [1], cause, 1800 * SECOND])

    def test_a_run_with_no_steps_has_times_instead(self):
        (event,) = self.events(late=late_in(range(20, 40), [2]), unmarked=True)
        self.assertEqual((event["ranks"], event["first_step"]), ([2], None))
        self.assertEqual(self.result["history"]["unit"], "call")
        self.assertIn("Detail covers the time since", self.result["summary"])

    def test_a_choice_of_steps_or_time_leaves_it_out(self):
        self.events(late=late_in(range(30, 100)), present=0.14)
        self.assertIsNone(report(self.out, "--last", "2s")["history"])
        self.assertIsNone(report(self.out, "--steps", f"{FIRST_DETAILED + 5}:")["history"])

    def test_every_command_says_once_what_is_summary_only(self):
        self.events()
        for words in (
            ["merge", "-o", self.folder / "all.pftrace"],
            ["merge", "-o", self.folder / "old.json", "--steps", "5:10"],
            ["report", "--format", "csv"],
            ["report", "--last", "1h"],
        ):
            (told,) = re.findall("oldest.*", ddptrace(*words, self.out, status=None).stderr)
            self.assertIn("ranks 0-3", told)
            self.assertIn(f"Of the steps before {FIRST_DETAILED}, only a summary is left", told)

    def test_what_only_some_ranks_have_kept_is_not_unmatched(self):
        for rank, first in enumerate([460, 0, 0]):
            file = RankFile(rank, 3)
            if first:  # a later part, from a release that wrote no summary
                file.records[0] = (*file.records[0][:2], (9,), file.records[0][3])
            for step in range(first, 500):
                file.call(step, step / 10 + 0.09, step / 10 + 0.099)
                file.add(STEP, step / 10, 100 * MS, step)
            file.end(50, signal=0)
            file.write(self.out)
        result = report(self.out)
        self.assertEqual(result["collectives"], {"matched": 40, "unmatched": 0})
        self.assertEqual(result["verdict"], "balanced")
        (warning,) = result["warnings"]
        self.assertRegex(warning, "oldest parts are gone for rank 0,.* nothing is left")

    def test_any_number_in_a_period_is_survived(self):
        for field in range(14):
            for value in (-(2**63), 0, 2**62 // 1000, 2**63 - 1):

                def spoil(periods, field=field, value=value):
                    for period in periods[40:44]:
                        period[field] = value

                self.events(late=late_in(range(30, 50), [1]), ranks=2, spoil=spoil)
                self.assertGreaterEqual(len(self.result["history"]["periods"]), 2)

    @pytest.mark.browser
    @unittest.skipUnless(CHROMIUM, "no Chromium")
    def test_the_page_draws_it(self):
        self.events(late=late_in(range(30, 100)), noise=0.01, present=0.14)
        ddptrace("report", "-o", self.folder / "report.html", self.out)
        browser = Browser()
        self.addCleanup(browser.close)
        browser.open(self.folder / "report.html")
        self.assertEqual(browser.complaints(), [])
        self.assertEqual(browser.text("#verdict"), "slowed down")
        self.assertIn("Detail covers steps", browser.text("#summary"))
        marked = (
            "[...document.querySelectorAll('#history rect')].map(bar => bar.getAttribute('fill'))"
        )
        self.assertEqual(browser.evaluate(marked), ["var(--idle)"] * 30 + ["var(--alarm)"] * 70)
