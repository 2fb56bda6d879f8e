"""The records of a rank's start, set-up, pauses and end, with every time chosen."""

import json

from harness import MS, Case, column, events_by_rank, report
from rank_files import END, HEARTBEAT, STEP, RankFile

SPAN, SETUP, SETUP_END, SPAN_NAME = 10, 60, 61, 62
FORWARD, CHECKPOINT, NAMED = 1, 6, 10


def rank_file(rank, world_size, clock=0, **identity):
    """With no group yet."""
    file = RankFile(rank, world_size, clock)
    kind, time, fields, text = file.records[0]
    file.records = [(kind, time, fields, json.dumps(json.loads(text) | identity).encode())]
    return file


class LifeRecords(Case):
    def write(self, file, name):
        file.write(self.folder / "part")
        self.out.mkdir(exist_ok=True)
        (self.folder / f"part/rank{file.rank}.ddpt").rename(self.out / f"{name}.ddpt")

    def test_a_launcher_in_reserve_is_not_the_newest_run(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            file.train(20)
            file.end(2, signal=0)
            file.write(self.out)
        spare = rank_file(0, 1, clock=1, job="b", launcher="spare", is_starting=True)
        spare.end(2, signal=0)
        self.write(spare, "spare")
        self.assertEqual(column(report(self.out), "steps"), [20, 20])

    def test_a_set_up_that_failed_and_was_tried_again_is_no_hang(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            for call, failed in ((1, 1), (2, 0)):
                file.add(SETUP, 0, call, 1, 7, 0)
                file.add(SETUP_END, 0, call, failed)
            file.train(20)
            file.end(2, signal=0)
            file.write(self.out)
        result = report(self.out)
        self.assertEqual((result["hang"], result["crash"], result["warnings"]), (None, None, []))

    def test_an_exception_that_the_job_got_over_is_not_why_it_died(self):
        file = RankFile(0, 1)
        file.throw(0.05, "KeyError", "x", ("a.py", "f", 1))
        file.train(5)
        file.add(END, 1, 2, 9, 1)
        file.write(self.out)
        crash = report(self.out)["crash"]
        self.assertEqual((crash["cause"], crash["exception"]), ("out_of_memory", None))

    def test_a_checkpoint_that_never_ends_is_drawn(self):
        file = RankFile(0, 1)
        file.train(5)
        file.add(HEARTBEAT, 3, 0, CHECKPOINT + 1, 2000, 0)
        file.end(3)
        file.write(self.out)
        (drawn,) = [e for e in events_by_rank(self.merge(self.out))[0] if e["name"] == "checkpoint"]
        self.assertEqual((drawn["dur"], drawn["args"]), (2_000_000, {"completed": False}))

    def test_a_named_span_leaves_its_phase_the_time_off_the_cpu(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            file.add(SPAN_NAME, 0, 1, text="logging")
            for step in range(40):
                start, slept = step / 10, 50 * rank
                file.add(SPAN, start, (40 + slept) * MS, FORWARD, 1, 0, slept * MS, 0)
                file.add(SPAN, start + 0.001, (1 + slept) * MS, NAMED, 1, 1)
                file.call(step, start + (40 + slept) / 1000, start + 0.099)
                file.add(STEP, start, 100 * MS, step)
            file.end(4, signal=0)
            file.write(self.out)
        (straggler,) = report(self.out)["stragglers"]
        self.assertEqual((straggler["rank"], straggler["cause"]), (1, "host"))
        self.assertIn("logging", json.dumps(straggler))
