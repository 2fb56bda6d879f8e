"""The command line, and input that is damaged or does not belong together."""

import gzip
import json
import resource

from gpusim import plain_job, simulate, slow
from harness import ROOT, Case, column, ddptrace, named, report


class Inputs(Case):
    def setUp(self):
        super().setUp()
        self.job = plain_job(delay=slow(2))
        simulate(self.job).write(self.out)

    def test_wrong_usage_exits_2(self):
        for arguments in (
            [],
            ["reprot"],
            ["report"],
            ["report", "--format", "xml", self.out],
            ["report", "--steps", "9:3", self.out],
            ["report", self.out, "--steps"],
            ["report", "--nope", self.out],
            ["merge", self.out],
            ["merge", "-o", "a.txt", self.out],
            ["merge", "-o", "a.json", "--ranks", "x", self.out],
            ["record", "-o", self.out],
            ["record", "--master-port", "0", "--", "true"],
        ):
            result = ddptrace(*arguments, status=2, cwd=self.folder)
            self.assertEqual(result.stdout, "")
            self.assertIn("--help", result.stderr)

    def test_unusable_input_exits_1_and_is_named(self):
        (self.folder / "empty").mkdir()
        (self.folder / "empty.json").touch()
        (self.folder / "notes.json").write_text('{"a": 1}')
        ddptrace("merge", self.out, "-o", self.folder / "merged.json")
        for name in ("absent", "empty", "empty.json", "notes.json", "merged.json"):
            self.assertIn(name, ddptrace("report", self.folder / name, status=1).stderr)

    def test_the_text_starts_with_the_verdict(self):
        result = ddptrace("report", self.out)
        self.assertRegex(result.stdout, r"^Rank 2 holds up the job")
        self.assertRegex(result.stdout, r"\n\*\s+2 .* 40  .*\+/-")
        self.assertIn("Worst collectives", result.stdout)
        self.assertEqual(result.stderr, "")

    def test_the_json_has_the_fixed_fields(self):
        result = report(self.out)
        self.assertEqual((result["schema"], result["world_size"], result["hang"]), (1, 4, None))
        self.assertLess(
            *(result["what_if"][key] for key in ("step_without_stragglers_ns", "step_ns"))
        )
        self.assertIsInstance(result["what_if"]["step_ns"], int)
        self.assertEqual(column(result, "host"), [None] * 4)
        for key in ("events", "wait_ns", "exposed_wait_ns", "transfer_ns", "caused_wait_ns"):
            self.assertEqual({type(value) for value in column(result, key)}, {int})
        reference = {"offset_ns": 0, "drift_ppm": 0, "uncertainty_ns": 0, "source": "reference"}
        self.assertEqual(result["ranks"][0]["clock"], reference)

    def test_layout_and_compression_change_nothing(self):
        expected = report(self.out)
        path = self.out / "rank2.json"
        text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
        data = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
        path.write_bytes(gzip.compress(data[:999]) + gzip.compress(data[999:]))
        self.assertEqual(report(self.out, path), expected)

    def test_a_cut_file_gives_what_is_intact(self):
        path = self.out / "rank1.json"
        path.write_bytes(path.read_bytes()[:-150])
        result = report(self.out)
        self.assert_warns(result, "rank1.json", "breaks off")
        self.assertEqual(named(result), [2])

    def test_an_unreadable_event_is_skipped_and_counted(self):
        path, before = self.out / "rank1.json", column(report(self.out), "events")[1]
        path.write_text(
            path.read_text().replace('"name":"ampere_sgemm_128x64_tn",', '"name": @', 1)
        )
        result = report(self.out)
        self.assert_warns(result, "rank1.json", "skipped 1 unreadable")
        self.assertEqual(column(result, "events")[1], before - 1)

    def test_an_empty_file_is_a_missing_rank(self):
        (self.out / "rank0.json").write_text("")
        result = report(self.out)
        self.assertEqual((result["missing_ranks"], named(result)), ([0], [2]))
        self.assert_warns(result, "rank0.json", "empty")

    def test_two_windows_of_a_rank_are_joined(self):
        for name, steps in (("early", range(4)), ("late", range(6, 10))):
            self.job.windows = dict.fromkeys(range(4), steps)
            simulate(self.job).write(self.folder / "windows" / name)
        result = report(self.folder / "windows")
        self.assertEqual((result["collectives"]["matched"], named(result)), (32, [2]))

    def test_files_that_do_not_belong_together_are_named(self):
        for ranks, complaint in ((4, "at the same time"), (2, "different jobs")):
            other = simulate(plain_job(ranks=ranks)).write(self.folder / f"of{ranks}")
            error = ddptrace("report", self.out, other, status=1).stderr
            self.assertRegex(error, f"of{ranks}/rank0.json.*{complaint}")

    def test_a_copy_under_another_name_is_named(self):
        (self.out / "copy.json").write_bytes((self.out / "rank1.json").read_bytes())
        self.assert_warns(report(self.out), "rank1.json", "copy.json", "a copy of")

    def test_a_trace_taken_without_cuda_says_what_to_switch_on(self):
        path = self.out / "rank1.json"
        trace = json.loads(path.read_text())
        trace["traceEvents"] = [e for e in trace["traceEvents"] if e.get("cat") != "kernel"]
        path.write_text(json.dumps(trace))
        self.assert_warns(report(self.out), "rank1.json", "40 NCCL calls", "ProfilerActivity.CUDA")

    def test_a_failed_write_keeps_the_old_file(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

        for command, name in (("merge", "a.json"), ("merge", "a.json.gz"), ("report", "a.txt")):
            target = self.folder / name
            target.write_text("old")
            result = ddptrace(command, self.out, "-o", target, status=1, preexec_fn=limit_files)
            self.assertIn(name, result.stderr)
            self.assertEqual(target.read_text(), "old")
        self.assertEqual(list(self.folder.glob("*.part")), [])

    def test_an_input_is_never_overwritten(self):
        path = self.out / "rank0.json"
        before = path.read_bytes()
        self.assertIn("is an input", ddptrace("merge", self.out, "-o", path, status=1).stderr)
        self.assertEqual(path.read_bytes(), before)

    def test_rank_files_of_format_1_stay_readable(self):
        result = report(ROOT / "tests/data/format-1")
        self.assertEqual(result["collectives"], {"matched": 20, "unmatched": 0})
        self.assertEqual((named(result), result["warnings"]), ([1], []))
        self.assertEqual(column(result, "steps"), [8, 8])
        self.assertEqual(column(result, "ended"), ["exit status 0"] * 2)

    def test_format_1_with_gpu_records_opens_whole(self):
        """Recorded on the stand-ins, with a window and channel timing, until it hung."""
        folder = ROOT / "tests/data/format-1-gpu"
        result = report(folder)
        self.assertEqual((result["hang"]["sequence"], result["hang"]["absent_ranks"]), (56, [1]))
        self.assertEqual(result["collectives"], {"matched": 56, "unmatched": 7})
        self.assertEqual([gpu["sm_clock_mhz"] for gpu in column(result, "gpu")], [1980, 1100])
        self.assertFalse([w for w in result["warnings"] if "skipped" in w])
        self.assertEqual(named(report(folder, "--steps", "0:7")), [1])
        categories = [event.get("cat") for event in self.merge(folder)["traceEvents"]]
        kinds = ("collective", "kernel", "cuda_driver", "gpu_memcpy", "nvtx", "ddptrace.total")
        self.assertEqual([categories.count(kind) for kind in kinds], [153, 135, 48, 4, 4, 39])
