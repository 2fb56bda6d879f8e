"""The line of code and the host's load, from files to every view."""

import json
import unittest
from collections import Counter

import pytest

from browser import CHROMIUM, Browser
from harness import MS, TRACES, Case, ddptrace, needs_shared, report
from stack_files import (
    COMPUTING,
    FRAME,
    FUNCTION,
    LOOP,
    SAVING,
    STACK,
    TORCH,
    collecting_job,
    profiled_job,
    sampled_job,
    write_all,
)

ODD_NAME = '</script><img src=x onerror="a()">\x1b[2J\\'


def text_of(folder):
    return " ".join(ddptrace("report", folder).stdout.split())


class Samples(Case):
    def test_the_line_and_what_is_ruled_out(self):
        (finding,) = report(write_all(sampled_job(), self.out))["findings"]
        where = finding["where"]
        self.assertEqual(
            [where[key] for key in ("file", "line", "function", "call", "thread", "usual_ns")],
            ["/job/train.py", 212, "save_checkpoint", "torch.save", "main", 0],
        )
        self.assertAlmostEqual(where["own_ns"], 300 * MS, delta=MS)
        self.assertEqual(finding["cause"], "checkpoint")
        load = finding["host_load"]
        self.assertEqual(load["run_queue_delay"]["judgement"], "ruled_out")
        unknown = {"judgement": "open", "own_ns": None, "usual_ns": None}
        self.assertEqual(load["cgroup_throttling"], unknown)
        self.assertRegex(
            text_of(self.out),
            r"train.py:212 save_checkpoint, in torch.save: (299.9|300.0) ms on rank 0 only. "
            r"Ruled out: busy cores, paging, disk waits. Save in the background",
        )

    def test_watch_tells_a_line_and_its_cause_only_if_that_is_known(self):
        in_model = [*LOOP, ("/job/model.py", 7, "attend"), (TORCH + "nn/functional.py", 3, "mm")]
        for frames, ending in (
            (SAVING, "). Cause: checkpoint, at train.py:212 save_checkpoint."),
            (in_model, "). The time goes to model.py:7 attend."),
        ):
            folder = write_all(sampled_job(frames), self.folder / frames[1][2])
            line = json.loads(ddptrace("watch", "--once", "--format", "json", folder).stdout)
            (told,) = [each for each in line["watch"]["events"] if each["kind"] == "finding"]
            self.assertTrue(told["text"].endswith(ending), told)

    def test_garbage_collection_has_a_line_only_if_it_is_always_the_same(self):
        (finding,) = report(write_all(collecting_job(lambda step: 6), self.out))["findings"]
        self.assertEqual((finding["kind"], finding["cause"]), ("gc", "gc"))
        self.assertEqual(finding["where"]["line"], 6)
        self.assertIn("If that line calls gc.collect()", finding["check"])
        scattered = write_all(collecting_job(lambda step: 6 + step % 3), self.folder / "scattered")
        (finding,) = report(scattered)["findings"]
        self.assertEqual((finding["kind"], finding["where"]), ("gc", None))

    def test_a_busy_machine_is_blamed_on_no_line(self):
        (finding,) = report(write_all(sampled_job(COMPUTING, 0.75), self.out))["findings"]
        self.assertEqual((finding["cause"], finding["where"]), ("cpu_contention", None))
        self.assertIn("has no core for 300.0 ms on rank 0 only", text_of(self.out))

    def test_the_timeline_has_a_slice_for_each_stay_in_a_frame(self):
        events = self.merge(write_all(sampled_job(), self.out))["traceEvents"]
        slices = [event for event in events if event.get("cat") == "python_function"]
        self.assertEqual(
            Counter(event["name"].rsplit("/", 1)[1] for event in slices),
            {
                "train.py(90): <module>": 2,
                "_tensor.py(5): backward": 12 + 1,
                "train.py(212): save_checkpoint": 12,
                "serialization.py(9): save": 12,
            },
        )
        self.assertEqual({e["dur"] for e in slices if e["name"].endswith(": save")}, {300_000})

    def test_a_name_stays_text(self):
        write_all(sampled_job([*LOOP, ("/job/a\nb.py", 1, ODD_NAME)]), self.out)
        self.assertNotIn("\x1b", ddptrace("report", self.out).stdout)
        self.assertIn("onerror", report(self.out)["findings"][0]["where"]["function"])
        self.assertTrue(any("onerror" in e["name"] for e in self.merge(self.out)["traceEvents"]))

    def test_samples_whose_frames_were_lost_are_counted(self):
        files = sampled_job()
        files[0].records = [r for r in files[0].records if r[0] != FUNCTION or r[2][0] != 4]
        result = report(write_all(files, self.out))
        self.assert_warns(result, "rank0.ddpt", "72 stack samples whose frames were lost")
        self.assertIsNone(result["findings"][0]["where"])

    def test_a_stack_of_any_depth_or_with_a_loop_is_read(self):
        files = sampled_job([*LOOP, *[("/job/train.py", 7, "recurse")] * 5000], steps=6)
        files[0].add(FRAME, 0, 9000, 9000, 1, 1)
        files[0].add(STACK, 1, 9000, 77, 1, 2**62)
        self.assertEqual(report(write_all(files, self.out))["findings"][0]["where"]["line"], 7)
        self.assertLess(len(self.merge(self.out)["traceEvents"]), 7000)


class PythonCalls(Case):
    def test_the_function_of_the_main_thread(self):
        where = report(profiled_job(self.out))["findings"][0]["where"]
        expected = {"file": "stats.py", "line": 40, "function": "report", "call": "logging.info"}
        times = {"thread": "main", "own_ns": 80 * MS, "usual_ns": 0, "samples": None}
        self.assertEqual(where, expected | times)

    @needs_shared
    def test_a_real_trace(self):
        where = report(TRACES / "single/memory-and-shapes.json.gz")["findings"][0]["where"]
        self.assertEqual((where["function"], where["call"]), ("main", "Tensor.backward"))

    @needs_shared
    def test_a_trace_with_no_stacks_names_no_line(self):
        self.assertIsNone(report(TRACES / "gloo-slow-input")["findings"][0]["where"])


@pytest.mark.browser
@unittest.skipUnless(CHROMIUM, "no Chromium")
class FlameGraph(Case):
    def test_it_marks_the_excess_and_zooms(self):
        write_all(sampled_job([*LOOP, ("/job/log.py", 4, ODD_NAME)]), self.out)
        ddptrace("report", self.out, "-o", self.folder / "page.html")
        browser = Browser()
        self.addCleanup(browser.close)
        browser.open(self.folder / "page.html")

        def width(selector):
            return browser.evaluate(f"document.querySelector('{selector}').getBBox().width")

        whole = width(".flame g .usual")
        self.assertAlmostEqual(width(".flame .named .excess") / whole, 0.75, delta=0.01)
        self.assertAlmostEqual(width(".flame g .excess") / whole, 0.75, delta=0.01)
        self.assertLess(width(".flame g:last-child .excess"), 2)
        self.assertIn("log.py:4 </script><img", browser.text(".flame .named text"))
        browser.point_at(".flame .named .outline", click=True)
        self.assertEqual(width(".flame .named .usual"), whole)
        self.assertEqual(browser.complaints(), [])
