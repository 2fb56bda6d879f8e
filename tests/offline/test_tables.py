"""The breakdown, the communication table, CSV and compare, on a job small enough to work out."""

import csv
import io
import json

from harness import MS, Case, ddptrace, report

PARTS = "compute exposed_wait exposed_transfer exposed_unmatched copies input idle".split()


def write_job(folder, delay=10, host="node", call="all_reduce", steps=6):
    """A step, in ms: loader 2, copy 1, idle 1, kernel 10, then a collective beside a kernel of 3.
    Its transfer takes 5, and a last kernel 1. Rank 3's loader takes `delay` longer."""
    folder.mkdir()
    length = 20 + delay
    for rank in range(4):
        events = []
        late = delay * (rank == 3)
        for step in range(steps):
            base, link = 1000 + step * length, {"correlation": step + 1}
            size = {"Input Dims": [[1_000_000]], "Input type": ["float"]}
            for category, name, thread, start, end, args in (
                ("user_annotation", f"ProfilerStep#{step + 10}", 1, 0, length, {}),
                ("user_annotation", "enumerate(DataLoader)#x", 1, 0, 2 + late, {}),
                ("gpu_memcpy", "Memcpy HtoD", 7, 2 + late, 3 + late, {}),
                ("kernel", "forward", 7, 4 + late, 14 + late, {}),
                ("user_annotation", f"nccl:{call}", 1, 13.9 + late, 14 + late, size),
                ("cuda_runtime", "cudaLaunchKernel", 1, 13.95 + late, 13.96 + late, link),
                ("kernel", "ncclKernel", 20, 14 + late, 19 + delay, link),
                ("kernel", "backward", 7, 14 + late, 17 + late, {}),
                ("kernel", "update", 7, 19 + delay, length, {}),
            ):
                times = {"ts": (base + start) * 1000, "dur": (end - start) * 1000}
                event = {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread}
                events.append(event | times | {"args": args})
        trace = {"distributedInfo": {"rank": rank, "world_size": 4}, "host_name": host}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace | {"traceEvents": events}))
    return folder


def table(folder, name, *flags):
    text = ddptrace("report", "--format", "csv", "--table", name, folder, *flags).stdout
    return list(csv.DictReader(io.StringIO(text)))


class Tables(Case):
    def test_the_report_reads_as_a_diagnosis(self):
        lines = ddptrace("report", write_job(self.out)).stdout.splitlines()
        self.assertEqual(
            lines[:5],
            [
                "Rank 3 (node) holds up the job: fixing that gains 10.0 ms of a 30.0 ms step "
                "(33%).",
                "  Rank 3 is late in 6 of 6 steps: its data loader takes 12.0 ms a step, against "
                "2.0 ms on its peers.",
                "  Check its storage and its shard of the data; more loader workers can hide the "
                "delay.",
                "",
                "The job waits for data: fixing that gains 2.0 ms of a 30.0 ms step (6.7%).",
            ],
        )
        self.assertLessEqual(max(map(len, lines)), 100)

    def test_each_step_of_each_rank_adds_up(self):
        rows = table(write_job(self.out), "steps")
        self.assertEqual([int(row["step"]) for row in rows], sorted([*range(10, 16)] * 4))
        for row in rows:
            late = row["rank"] == "3"
            expected = [14, 0, 2, 0, 1, 12, 1] if late else [14, 7, 5, 0, 1, 2, 1]
            self.assertEqual([int(row[f"{part}_ns"]) / MS for part in PARTS], expected)
            self.assertEqual((int(row["step_ns"]), row["late"]), (30 * MS, str(int(late))))
            self.assertEqual(float(row["overlap"]), 0.6 if late else 0.2)
        self.assertEqual(len(table(self.out, "steps", "--steps", "11:12")), 8)

    def test_the_ranks_table_has_the_figures_of_the_json(self):
        result = report(write_job(self.out, host='=cmd|"x",y'))
        rows = table(self.out, "ranks")
        self.assertEqual([row["cause"] for row in rows], ["", "", "", "input"])
        for row, rank in zip(rows, result["ranks"]):
            self.assertTrue(row["host"].startswith("'=cmd|"))
            self.assertEqual(int(row["wait_ns"]), rank["wait_ns"])
            for part in PARTS:
                self.assertEqual(int(row[f"mean_{part}_ns"]), rank["breakdown"][f"{part}_ns"])

    def test_bandwidth_is_that_of_nccl_tests(self):
        # 4 MB from each of 4 ranks in 5 ms.
        for call, algorithm, bus in (
            ("all_reduce", 0.8, 1.2),
            ("all_gather", 3.2, 2.4),
            ("reduce_scatter", 0.8, 0.6),
            ("all_to_all", 0.8, 0.6),
        ):
            folder = write_job(self.folder / call, call=call)
            (row,) = report(folder)["traffic"]
            self.assertEqual(
                (row["count"], row["algbw_gb_s"], row["busbw_gb_s"]), (6, algorithm, bus)
            )
            self.assertEqual(row["skew_ns"], dict.fromkeys(("median", "p95", "max"), 10 * MS))
            self.assertEqual(row["transfer_ns"]["median"], 5 * MS)
            self.assertEqual(float(table(folder, "collectives")[0]["busbw_gb_s"]), bus)
        (folder / "rank0.json").unlink()
        self.assertIsNone(report(folder)["traffic"][0]["busbw_gb_s"])

    def test_fail_on_straggler(self):
        slow, healthy = write_job(self.out), write_job(self.folder / "healthy", delay=0)
        self.assertIn("Rank 3", ddptrace("report", "--fail-on-straggler", slow, status=3).stdout)
        ddptrace("report", "--fail-on-straggler", healthy)
        ddptrace("report", "--fail-on-straggler", self.folder / "absent", status=1)
        ddptrace("report", "--f", "json", slow)

    def test_wrong_usage(self):
        for words, message in (
            (["report", "--table", "steps", "x"], "--table goes with --format csv"),
            (["report", "--format", "csv", "--table", "all", "x"], "not 'all'"),
            (["compare", "x"], "two folders or files"),
            (["compare", "--format", "csv", "x", "y"], "text or json"),
        ):
            self.assertIn(message, ddptrace(*words, status=2).stderr)

    def test_compare(self):
        before, after = write_job(self.out), write_job(self.folder / "after", delay=0, steps=9)
        text = ddptrace("compare", before, after).stdout
        self.assertIn("A step took 30.0 ms and now takes 20.0 ms: 50.0% more", text)
        self.assertIn("rank 3 (input); a step was predicted to take 20.0 ms", text)
        self.assertIn("33.3% fewer", ddptrace("compare", after, before).stdout)
        result = json.loads(ddptrace("compare", "--format", "json", before, after).stdout)
        self.assertEqual((result["speed_change"], result["ranks"][0]["rank"]), (0.5, 3))
        self.assertEqual(result["changes_on_typical_rank"], [])
        (change,) = result["changes_on_first_rank"]
        self.assertEqual((change["before_ns"], change["after_ns"]), (12 * MS, 2 * MS))
        (traffic,) = result["traffic"]
        self.assertEqual((traffic["before"]["skew_ns"], traffic["after"]["skew_ns"]), (10 * MS, 0))

    def test_compare_says_which_findings_came_and_went(self):
        slow, slower, fixed = (write_job(self.folder / str(ms), delay=ms) for ms in (10, 30, 0))
        title = "Rank 3 (node) holds up the job.\n         Fixing that"
        small, large, same = "10.0 ms a step (33%)", "30.0 ms a step (60%)", "about as before:"
        predicted = f"{title} was predicted to gain {small}."
        doubt = "The second run does not show it, but that run is inconclusive."
        for before, after, fate, change, words in (
            (slow, fixed, "gone", None, f"Gone:    {predicted}"),
            (fixed, slow, "new", None, f"New:     {title} gains {small}."),
            (slow, slower, "kept", 20 * MS, f"Kept:    {title} gains {large}, up from {small}."),
            (slower, slow, "kept", -20 * MS, f"{title} gains {small}, down from {large}."),
            (slow, slow, "kept", 0, f"{title} gains {small}, {same} {small}."),
            (slow, fixed / "rank3.json", "unknown", None, f"{predicted}\n         {doubt}"),
        ):
            self.assertIn(words, ddptrace("compare", before, after).stdout)
            result = json.loads(ddptrace("compare", "--format", "json", before, after).stdout)
            changes = [(name, each) for name, some in result["findings"].items() for each in some]
            ((name, entry),) = [pair for pair in changes if pair[1]["kind"] == "slow_rank"]
            self.assertEqual((name, entry["gain_change_ns_per_step"]), (fate, change))
            for side in ("before", "after"):
                listed = [each[side] for _, each in changes if each[side]]
                self.assertCountEqual(listed, result[side]["findings"])

    def test_compare_fails_on_either_bad_input_and_spares_both(self):
        job, absent = write_job(self.out), self.folder / "absent"
        other = write_job(self.folder / "other")
        for inputs in ((job, absent), (absent, job)):
            self.assertIn("absent", ddptrace("compare", *inputs, status=1).stderr)
        # The second run is not yet listed when its file is refused.
        for folder, reason in ((job, "is an input"), (other, "holds a job's own trace")):
            victim = folder / "rank0.json"
            original = victim.read_bytes()
            failed = ddptrace("compare", job, other, "-o", victim, status=1)
            self.assertIn(f"{victim} {reason}", failed.stderr)
            self.assertEqual(victim.read_bytes(), original)
