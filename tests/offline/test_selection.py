"""--last and --steps choose a part of the run, and change nothing in it."""

import csv
from itertools import product

from gpusim import Job, plain_job, simulate
from harness import MS, TRACES, Case, ddptrace, events_by_rank, named, needs_shared, report
from rank_files import BROADCAST, STEP, RankFile


def step_rows(*arguments):
    table = ddptrace("report", "--format", "csv", "--table", "steps", *arguments).stdout
    rows = csv.DictReader(table.splitlines())
    return {
        (int(row["step"]), row["rank"]): row | {"judged": None, "start_ns": None} for row in rows
    }


class Selection(Case):
    def jobs(self):
        for layout, marks in product(("ddp", "fsdp", "pipeline"), (True, False)):
            folder = self.folder / f"{layout}-{marks}"
            job = Job(layout, 4, 12, step_marks=marks, first_step_number=1, sync=None)
            job.clocks = {1: (700 * MS, 0)}
            simulate(job).write(folder)
            yield folder

    def assert_silent(self, folder, *flags):
        merged = self.folder / "merged.pftrace"
        for command in ["report"], ["compare", folder], ["merge", "-o", merged]:
            self.assertEqual(ddptrace(*command, folder, *flags).stderr, "")

    def test_chosen_steps_are_those_of_the_whole_report(self):
        for folder in self.jobs():
            with self.subTest(folder.name):
                expected = {key: row for key, row in step_rows(folder).items() if 4 <= key[0] <= 7}
                self.assertEqual(len(expected), 16)
                self.assertEqual(step_rows(folder, "--steps", "4:7"), expected)
                self.assert_silent(folder, "--steps", "4:7")

    def test_last_keeps_whole_steps_as_they_are(self):
        for folder, last in product(list(self.jobs()), ("290ms", "333ms")):
            with self.subTest(folder.name, last=last):
                whole, recent = report(folder), report(folder, "--last", last)
                self.assertEqual(recent["collectives"]["unmatched"], 0)
                self.assertLess(recent["collectives"]["matched"], whole["collectives"]["matched"])
                self.assert_silent(folder, "--last", last)
                if whole["steps"]["source"] == "marks":
                    rows = step_rows(folder, "--last", last)
                    self.assertTrue(rows and rows.items() <= step_rows(folder).items())

    def test_inferred_steps_choose_what_is_judged(self):
        job = plain_job(steps=20, step_marks=False)
        job.delay = lambda rank, step: 10 * MS * (rank == 3 and step < 10)
        simulate(job).write(self.out)
        self.assertEqual(named(report(self.out, "--steps", "2:8")), [3])
        later = report(self.out, "--steps", "12:17")
        self.assertEqual((named(later), later["collectives"]["matched"]), ([], 24))
        self.assertEqual((later["steps"]["source"], later["steps"]["judged"]), ("collectives", 6))
        events = events_by_rank(self.merge(self.out, "--steps", "12:17", "--worst"))
        self.assertLessEqual(
            sum("nccl" in e["name"] and e["cat"] == "kernel" for e in events[0]), 6
        )
        for command in ["report"], ["compare", self.out], ["merge", "-o", "-"]:
            error = ddptrace(*command, self.out, "--steps", "50:", status=1).stderr
            self.assertRegex(error, "selects nothing.* the inferred steps are 1:19")

    def test_recordings_that_end_at_different_times_are_cut_at_one(self):
        for rank in range(3):
            file = RankFile(rank, 3)
            for step in range(100):
                start = step + (0.1 if rank == 0 else 0.3)
                file.call(2 * step, start, start + 0.01, op=BROADCAST, flags=4, root=0)
                file.call(2 * step + 1, step + 0.9, step + 0.91)
                file.add(STEP, step, 10**9, step)
            file.end(100 + 2 * rank, signal=0)
            file.write(self.out)
        for last in 23.5, 23.8, 24:
            with self.subTest(last=last):
                self.assert_silent(self.out, "--last", last)
                rows = step_rows(self.out, "--last", last)
                self.assertEqual(min(rows)[0], 80 if last == 24 else 81)
                self.assertLessEqual(rows.items(), step_rows(self.out).items())

    @needs_shared
    def test_a_part_of_the_only_step_is_no_idler_than_the_whole(self):
        folder = TRACES / "megatron-tp8"
        whole, part = step_rows(folder), step_rows(folder, "--last", "100ms")
        self.assertEqual(part.keys(), whole.keys())
        for key, row in part.items():
            self.assertLessEqual(int(row["step_ns"]), 100 * MS)
            self.assertLess(int(row["idle_ns"]), int(whole[key]["idle_ns"]))
        result = report(folder, "--last", "100ms")
        self.assertEqual(result["collectives"], {"matched": 9, "unmatched": 0})
        self.assertEqual([warning for warning in result["warnings"] if ".json" in warning], [])
