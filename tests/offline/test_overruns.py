"""A kernel that claims to last past its successors on its stream."""

import json

from gpusim import plain_job, simulate, slow
from harness import MS, Case, ddptrace, named, report


class Overruns(Case):
    def write(self, places, delay=None, one_launch=False):
        simulate(plain_job(steps=60, delay=delay)).write(self.out)
        before = report(self.out), ddptrace("ops", "--format", "json", self.out).stdout
        path = self.out / "rank1.json"
        trace = json.loads(path.read_text())
        kernels = [e for e in trace["traceEvents"] if e.get("cat") == "kernel"]
        kernels = sorted((e for e in kernels if "nccl" not in e["name"]), key=lambda e: e["ts"])
        for kernel in kernels[places]:
            kernel["dur"] = 1.6e6
        for kernel in kernels * one_launch:
            kernel["args"]["correlation"] = 7
        path.write_text(json.dumps(trace))
        return before

    def test_the_job_is_judged_as_without_it(self):
        for delay, verdict in (None, "balanced"), (slow(1), "straggler"), (slow(2), "straggler"):
            before, _ = self.write(slice(100, 101), delay)
            after = report(self.out)
            self.assertEqual((after["verdict"], named(after)), (verdict, named(before)))
            self.assertEqual(after["steps"], before["steps"])
            self.assertAlmostEqual(
                *(r["ranks"][1]["compute_ns"] for r in (before, after)), delta=20 * MS
            )
            self.assertEqual(len(after["warnings"]), 1)
            self.assert_warns(after, "rank1.json", "1 kernel claims to last 1.60 s", "cut")

    def test_ops_warns_and_shows_no_excess(self):
        _, before = self.write(slice(100, 101))
        after = ddptrace("ops", "--format", "json", self.out)
        self.assertIn("1 kernel claims to last 1.60 s", after.stderr)
        totals = [
            json.loads(text)["tables"][1]["self_device_total_ns"] for text in (before, after.stdout)
        ]
        self.assertAlmostEqual(*totals, delta=20 * MS)

    def test_many_make_the_file_unusable(self):
        self.write(slice(0, 200, 2))
        result = report(self.out)
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "100 kernels claim", "cannot be trusted")

    def test_the_kernels_of_one_graph_may_overlap(self):
        self.write(slice(100, 101), one_launch=True)
        self.assertEqual(ddptrace("ops", self.out).stderr, "")
