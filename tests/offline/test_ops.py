"""Operator tables, rebuilt from events and read from text."""

import csv
import io
import json

import gpusim
from harness import (
    MS,
    ROOT,
    SHARED,
    TRACES,
    US,
    Case,
    ddptrace,
    needs_shared,
)
from op_tables import find, ops, printed, values


def footers(table):
    return values(table, "self_cpu_total_ns", "self_device_total_ns")


class FromEvents(Case):
    def trace(self, *events):
        """Each is a category, a name, a start, an end and arguments."""
        keys = ("cat", "name", "ts", "dur", "args")
        events = [dict(zip(keys, (c, n, a, b - a, args))) for c, n, a, b, args in events]
        path = self.folder / "trace.json"
        path.write_text(json.dumps([{"ph": "X", "pid": 1, "tid": 1} | event for event in events]))
        return path

    def test_kernels_belong_to_operators_and_duplicates_merge(self):
        (table,) = ops(
            self.trace(
                ("user_annotation", "label", 0, 100, {"External id": 1}),
                ("cpu_op", "aten::mm", 10, 60, {"External id": 2}),
                ("cpu_op", "aten::mm", 15, 55, {"External id": 3}),
                ("cuda_runtime", "cudaLaunchKernel", 20, 30, {"External id": 3, "correlation": 9}),
                ("cpu_op", "aten::is_leaf", 70, 80, {}),
                ("kernel", "gemm", 40, 47, {"External id": 3, "correlation": 9}),
                ("gpu_user_annotation", "label", 39.999, 47.001, {"External id": 1}),
            ),
            "--sort=none",
        )["tables"]
        keys = ("calls", "self_cpu_ns", "cpu_total_ns", "self_device_ns", "device_total_ns")
        self.assertEqual(
            [
                (row["name"], row["calls"], *(v / US for v in values(row, *keys[1:])))
                for row in table["rows"]
            ],
            [
                ("label", 1, 50, 100, 0, 7),
                ("aten::mm", 1, 40, 50, 7, 7),
                ("cudaLaunchKernel", 1, 10, 10, 0, 0),
                ("gemm", 1, 0, 0, 7, 7),
                ("label", 1, 0, 0, 7, 7),
            ],
        )
        self.assertEqual(
            (footers(table), table["rows"][0]["cpu_mem_bytes"]), ((100 * US, 7 * US), None)
        )

    def test_a_label_that_never_ended_has_no_children(self):
        path = self.trace(
            ("user_annotation", "open", 0, 100, {"finished": False}),
            ("cpu_op", "aten::mm", 10, 60, {}),
        )
        (table,) = ops(path)["tables"]
        self.assertEqual(
            values(find(table, "open")[0], "self_cpu_ns", "cpu_total_ns"), (0, 100 * US)
        )
        self.assertEqual(table["self_cpu_total_ns"], 50 * US)

    def test_backward_takes_the_source_location_of_its_forward(self):
        path = self.trace(
            ("python_function", "a.py(1): main", 0, 50, {}),
            ("python_function", "a.py(7): model", 5, 40, {}),
            ("cpu_op", "aten::mm", 10, 20, {"Sequence number": 4, "Fwd thread id": 0}),
            ("cpu_op", "aten::mm", 42, 45, {"Call stack": "b.py(2): f;b.py(3): g;b.py(4): h"}),
            ("cpu_op", "MmBackward0", 60, 90, {"Sequence number": 4, "Fwd thread id": 1}),
            ("cpu_op", "aten::mm", 70, 80, {}),
        )
        (table,) = ops(path, "--group-by", "stack:2")["tables"]
        self.assertEqual(
            [values(row, "calls", "stack") for row in find(table, "aten::mm")],
            [(2, ["a.py(7): model", "a.py(1): main"]), (1, ["b.py(2): f", "b.py(3): g"])],
        )
        (self.folder / "a.txt").write_text(ddptrace("ops", path, "--group-by", "stack:2").stdout)
        self.assertEqual(ops(self.folder / "a.txt")["tables"][0]["rows"], table["rows"])

    def test_the_ranks_side_by_side_and_two_runs(self):
        job = gpusim.Job(faults=[gpusim.Fault(2, "compute", 0.5)])
        simulation = gpusim.simulate(job)
        simulation.write(self.out)
        lines = ops(self.out)["across_ranks"]
        talk = [line for line in lines if line["communication"]]
        self.assertEqual(values(lines[0], "on", "slowest_rank"), ("device", 2))
        self.assertEqual((talk[0]["fastest_rank"], lines[-len(talk) :]), (2, talk))
        self.assertAlmostEqual(lines[0]["excess_ns"] / lines[0]["median_ns"], 0.55, delta=0.1)
        self.assertRegex(
            ddptrace("ops", self.out).stdout, r"(?s)excess.*\n\nCommunication.*Rank 3: "
        )

        first = simulation.first_step_number
        (whole,) = ops(self.out, "--ranks", 1)["tables"]
        (part,) = ops(self.out, "--ranks", 1, "--steps", f"{first + 1}:{first + 2}")["tables"]
        for name in ("aten::mm", "ampere_sgemm_128x128_nt", "ProfilerStep*"):
            self.assertEqual(5 * find(part, name)[0]["calls"], find(whole, name)[0]["calls"])

        gpusim.simulate(gpusim.without_faults(job)).write(self.folder / "after")
        changes = ops("--diff", self.out, self.folder / "after", "--ranks", 2)["changes"]
        change = next(change for change in changes if change["on"] == "device")
        self.assertEqual(change["name"], lines[0]["name"])
        self.assertAlmostEqual(change["change_ns"] / lines[0]["excess_ns"], -1, delta=0.05)

    def test_sorting_and_limits(self):
        gpusim.simulate(gpusim.Job(ranks=2)).write(self.out)
        for name, key in (("calls", "calls"), ("cuda_time_total", "device_total_ns")):
            everything = sorted(
                (row[key] for row in ops(self.out)["tables"][0]["rows"]), reverse=True
            )
            rows = ops(self.out, "--sort", name, "--limit", 4)["tables"][0]["rows"]
            self.assertEqual([row[key] for row in rows], everything[:4])
        for wrong in (["--sort", "x"], ["--limit", 0], ["--group-by", "x"], ["--table", "rows"]):
            ddptrace("ops", self.out, *wrong, status=2)
        self.assertIn(
            "is an input", ddptrace("ops", self.out, "-o", self.out / "rank0.json", status=1).stderr
        )

    def test_a_recorded_gpu_run(self):
        folder = ROOT / "tests/data/format-1-gpu"
        events = self.merge(folder, "--ranks", 0)["traceEvents"]
        spins = [e for e in events if e["name"] == "spin(unsigned long)"]
        calls = sum(e["args"].get("count", 1) for e in spins)
        time = sum(e["args"].get("total_ns", e.get("dur", 0) * 1000) for e in spins)
        table = ops(folder)["tables"][0]
        self.assertEqual(
            values(find(table, spins[0]["name"])[0], "calls", "self_device_ns"), (calls, time)
        )
        self.assertGreater(find(table, "nccl:allreduce")[0]["self_device_ns"], 0)

    @needs_shared
    def test_real_gpu_traces(self):
        (table,) = ops(TRACES / "single/v100-2021.pt.trace.json")["tables"]
        self.assertEqual((len(table["rows"]), *footers(table)), (70, 18_837 * US, 50 * US))
        keys = ("calls", "self_cpu_ns", "cpu_total_ns", "self_device_ns")
        self.assertEqual(
            values(find(table, "aten::mm")[0], *keys), (5, 613 * US, 1003 * US, 13 * US)
        )
        self.assertEqual(
            values(find(table, "cudaLaunchKernel")[0], *keys), (30, 560 * US, 560 * US, 0)
        )
        self.assertEqual(
            values(find(table, "ProfilerStep*")[0], *keys[1:3], "device_total_ns"),
            (8589 * US, 13_410 * US, 24 * US),
        )
        # Its kernels do not name their operators.
        (table,) = ops(TRACES / "megatron-tp8", "--ranks", 1)["tables"]
        owned = sum(row["self_device_ns"] for row in table["rows"] if row["cpu_total_ns"])
        self.assertAlmostEqual(owned / table["self_device_total_ns"], 1, delta=0.01)


class AcrossRanks(Case):
    """Rank 2's kernels are slow."""

    def setUp(self):
        super().setUp()
        gpusim.simulate(gpusim.Job(faults=[gpusim.Fault(2, "compute", 0.3)])).write(self.out)
        self.path = self.out / "rank1.json"
        self.trace = json.loads(self.path.read_text())
        self.events = self.trace["traceEvents"]
        self.clean = ops(self.out)["across_ranks"][0]

    def still_finds_rank_2(self):
        result = ops(self.out)
        first = result["across_ranks"][0]
        self.assertEqual(values(first, "name", "slowest_rank"), (self.clean["name"], 2))
        self.assertAlmostEqual(first["excess_ns"] / self.clean["excess_ns"], 1, delta=0.05)
        return result

    def write_later_window(self, process_shift, step_shift):
        for event in self.events:
            if "ts" in event:
                event["ts"] += 60e6
            if isinstance(event["pid"], int):
                event["pid"] += process_shift
            if event["name"].startswith("ProfilerStep#"):
                event["name"] = f"ProfilerStep#{int(event['name'][13:]) + step_shift}"
        (self.out / "later.json").write_text(json.dumps(self.trace))

    def test_a_rank_with_more_steps_is_not_slower_for_that(self):
        self.write_later_window(0, 100)
        self.assert_warns(self.still_finds_rank_2(), "rank1.json", "20 steps", "scaled to 10")

    def test_absurd_times_are_left_out(self):
        operator = next(event for event in self.events if event["name"] == "aten::mm")
        for wrong in ({"dur": 4294967.295}, {"ts": 0, "dur": operator["ts"]}):
            self.path.write_text(
                json.dumps(self.trace | {"traceEvents": [*self.events, operator | wrong]})
            )
            self.assert_warns(self.still_finds_rank_2(), "rank1.json", "impossible time")

    def assert_not_compared(self, *parts):
        result = ops(self.out)
        self.assert_warns(result, *parts, "not compared")
        self.assertEqual(
            (len(result["tables"]), result["across_ranks"]), (len(list(self.out.iterdir())), [])
        )
        ddptrace("ops", "--diff", self.out, self.out, status=1)

    def test_a_copy_of_a_file(self):
        (self.out / "copy.json").write_text(json.dumps(self.trace))
        self.assert_warns(self.still_finds_rank_2(), "copy.json (a copy of", "rank1.json")

    def test_a_file_of_another_run(self):
        self.write_later_window(5, 0)
        self.assert_warns(ops(self.out), "newest run, profiler.2", "--run: profiler.1")

    def test_a_file_of_a_larger_job(self):
        self.trace["distributedInfo"]["world_size"] = 64
        self.path.write_text(json.dumps(self.trace))
        self.assert_not_compared("rank1.json", "different jobs")

    def test_a_missing_rank(self):
        self.path.unlink()
        self.assert_warns(self.still_finds_rank_2(), "No table for rank 1, of 4")

    def test_a_trace_counts_before_a_log(self):
        (self.out / "rank1.log").write_text("\n".join(printed(**{"aten::mm": 9000})))
        self.assert_warns(self.still_finds_rank_2(), "rank1.log", "only the trace")

    def test_a_name_that_was_cut_in_print_finds_its_kernel(self):
        name = "ampere_sgemm_128x128_nt"
        text = json.dumps(self.trace).replace("aten::addmm", "y" * 52)
        self.path.write_text(text.replace(name, name + "x" * 80))
        ddptrace("ops", self.path, "-o", self.folder / "table.txt")
        changes = ops("--diff", self.folder / "table.txt", self.path)["changes"]
        self.assertNotIn(None, [change["change_ns"] for change in changes])
        (change,) = [change for change in changes if change["name"].startswith(name)]
        self.assertRegex(change["name"], r"x\.\.\.$")
        self.assertAlmostEqual(change["after_ns"] / change["before_ns"], 1, delta=1e-3)


class FromText(Case):
    def read(self, lines, name="job.log", ending="\n"):
        (self.folder / name).write_bytes(ending.join(lines).encode())
        return ops(self.folder / name)

    def test_what_people_keep_around_a_table(self):
        lines = ["Epoch 3", *printed(**{"a 50% b": 2, "c": 3}), "done"]
        (expected,) = self.read(lines)["tables"]
        self.assertEqual(
            (expected["title"], expected["rank"], footers(expected)),
            ("Epoch 3", None, (9 * 10**9, None)),
        )
        keys = ("name", "self_cpu_ns", "self_device_ns", "shapes")
        self.assertEqual(
            [values(row, *keys) for row in expected["rows"]],
            [("a 50% b", 2 * MS, None, None), ("c", 3 * MS, None, None)],
        )
        for form in (
            "\ufeff{1}",
            "{0:6}\t{1}",
            "{0}. {1}",
            "{0}: {1}",
            "2026-01-02 03:04:{0} INFO {1}",
            "\033[32m{1}\033[0m",
        ):
            result = self.read([form.format(*pair) for pair in enumerate(lines, 10)], ending="\r\n")
            self.assertEqual((result["tables"], result["warnings"]), ([expected], []), form)

    def test_ranks_interleaved_under_their_prefixes(self):
        for form in (
            *("[rank{}]: ", "[1,{}]<stdout>:", "[default{}]:", " {}: ", "12:00 [rank{}]:"),
            *("[{}]<stdout>:", "[{}] ", "[trainer{}]:", "7: [default0]:[rank{}]:"),
        ):
            tables = {
                rank: printed(mm=5 + 4 * (rank == 1), **{"gloo:all_reduce": 9 - rank})
                for rank in (2, 0, 1)
            }
            result = self.read(
                [form.format(rank) + tables[rank][at] for at in range(7) for rank in tables]
            )
            self.assertEqual(
                ([t["rank"] for t in result["tables"]], result["warnings"]), ([0, 1, 2], [])
            )
            keys = ("name", "communication", "median_ns", "excess_ns", "slowest_rank")
            self.assertEqual(
                [values(line, *keys) for line in result["across_ranks"]],
                [("mm", False, 5 * MS, 4 * MS, 1), ("gloo:all_reduce", True, 8 * MS, MS, 0)],
            )

    def interleaved(self, *labels):
        """The table under the last label is the slowest."""
        tables = [printed(mm=1 + number) for number in range(len(labels))]
        return [label + lines[at] for at in range(6) for label, lines in zip(labels, tables)]

    def test_processes_with_names_and_no_ranks_stay_apart(self):
        for names in (["node1:", "node2:"], ["(Worker pid=71)", "(Worker pid=72, ip=a)"]):
            tables = self.read(self.interleaved(*(name + " " for name in names)))["tables"]
            self.assertEqual(
                [(t["title"], t["rank"], [r["self_cpu_ns"] for r in t["rows"]]) for t in tables],
                [(names[0], None, [MS]), (names[1], None, [2 * MS])],
            )
        self.assert_warns(self.read(self.interleaved("", "")), "job.log:4:", "rows are mixed")

    def test_torchrun_counts_from_zero_on_each_node(self):
        labels = [f"{node}: [default{local}]:" for node in range(2) for local in range(2)]
        lines = self.interleaved(*labels)
        results = [self.read(lines)]
        (self.folder / "job.log").unlink()
        for node in "01":
            self.read([line[3:] for line in lines if line[0] == node], f"node{node}.log")
        for result in (*results, ops(self.folder)):
            self.assertEqual([table["rank"] for table in result["tables"]], [0, 1, 2, 3])
            self.assertEqual(result["across_ranks"][0]["slowest_rank"], 3)
            self.assert_warns(result, "torchrun", "a guess")

    def test_ranks_from_the_names_of_logs(self):
        for number, form in enumerate(
            ("job_x/attempt_0/{}/stdout.log", "slurm-4242_{}.out", "rank{}_local_rank0.txt")
        ):
            for rank in range(3):
                name = f"{number}/{form.format(rank)}"
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.read(printed(mm=1 + (rank == 1)), name)
            self.assertEqual(ops(self.folder / str(number))["across_ranks"][0]["slowest_rank"], 1)
        for name in ("a.log", "b.log"):
            self.read(printed(mm=1), name)
        self.assert_warns(ops(self.folder / "a.log", self.folder / "b.log"), "a.log", "no rank")

    def test_ranks_from_the_lines_above_the_tables(self):
        for above in ("Rank {}\n", "[rank{}]: ", "[rank{}]: profile\n"):
            result = self.read([above.format(r) + "\n".join(printed(mm=1 + r)) for r in (1, 0)])
            self.assertEqual(
                [(table["rank"], table["rows"][0]["self_cpu_ns"]) for table in result["tables"]],
                [(0, MS), (1, 2 * MS)],
            )
        result = self.read(["[rank1]: saved", *printed(mm=1)] * 2)
        self.assertEqual([table["rank"] for table in result["tables"]], [None, None])

    def test_other_output_in_the_middle_of_a_table(self):
        lines = printed(a=1, b=2)
        lines[4] = " 50%|##  | 5/10 [00:01<00:01, 4.9it/s, loss=2]   " + lines[4]
        (table,) = self.read([*lines[:-1], "INFO saved", lines[-1]])["tables"]
        self.assertEqual([row["name"] for row in table["rows"]], ["a", "b"])
        self.assertEqual(table["self_cpu_total_ns"], 9000 * MS)

    def test_a_result_among_the_logs_is_no_input(self):
        expected = self.read(printed(a=1))
        for _ in range(2):
            ddptrace("ops", self.folder, "-o", self.folder / "ops.txt")
        self.assertEqual(ops(self.folder), expected)
        result = ddptrace("ops", "-o", self.folder / "job.log", self.folder / "ops.txt", status=1)
        self.assertIn("job.log holds a job's own tables", result.stderr)

    def test_a_row_that_cannot_be_read_is_reported_with_its_line(self):
        lines = printed(a=1, b=2, c=3)
        lines[4] = lines[4][:-8]
        result = self.read(lines[:-2])
        self.assertEqual([row["name"] for row in result["tables"][0]["rows"]], ["a", "c"])
        self.assert_warns(result, "job.log:5:", "not a row")
        self.assert_warns(result, "job.log:6:", "breaks off")

    def test_rows_that_lost_their_header_are_reported(self):
        result = self.read(printed(a=1) + printed(b=2, c=3)[3:] + printed(d=4))
        self.assertEqual([table["rows"][0]["name"] for table in result["tables"]], ["a", "d"])
        self.assertRegex("".join(result["warnings"]), r"^\S*job.log:7: [^.]*no header.$")

    def test_carriage_returns_end_lines(self):
        (table,) = self.read([" 50%|##  |", "100%|####|", *printed(a=1)], ending="\r")["tables"]
        self.assertEqual(table["rows"][0]["name"], "a")

    def test_two_tables_differ(self):
        self.read(printed(a=1, b=2, gone=4) + printed(a=1.5, b=9))
        changes = ops("--diff", self.folder / "job.log")["changes"]
        self.assertEqual(
            [values(c, "name", "change_ns") for c in changes],
            [("b", 7 * MS), ("a", MS / 2), ("gone", None)],
        )

    def test_a_formula_stays_text_in_csv(self):
        self.read(printed(**{'=cmd("x")': 1}))
        (row,) = csv.DictReader(io.StringIO(ddptrace("ops", "--format=csv", self.folder).stdout))
        self.assertEqual(
            values(row, "name", "self_cpu_ns", "self_device_ns"), ('\'=cmd("x")', str(MS), "")
        )

    def test_report_points_to_ops(self):
        self.read(printed(a=1))
        for path in (self.folder, self.folder / "job.log"):
            self.assertRegex(
                ddptrace("report", path, status=1).stderr, "no timestamps.*ddptrace ops"
            )

    def shared(self, name):
        result = ops(SHARED / "tables" / f"{name}.txt")
        self.assertEqual(result["warnings"], [])
        return result["tables"]

    @needs_shared
    def test_the_table_with_stacks(self):
        (table,) = self.shared("convnext-memory-stacks")
        rows = table["rows"]
        self.assertEqual(
            (len(rows), len(find(table, "aten::empty")), *footers(table)),
            (20, 14, 138_967 * MS, None),
        )
        self.assertEqual(sum(len(row["stack"]) - 1 for row in rows), 79)
        self.assertAlmostEqual(sum(row["self_cpu_ns"] for row in rows), 64_478 * US, delta=US)
        self.assertEqual(
            values(rows[0], "self_cpu_ns", "cpu_mem_bytes", "calls", "self_device_ns"),
            (1230 * US, 1.25 * 2**30, 144, None),
        )
        self.assertEqual(rows[0]["stack"][0], "scripts/ddp_convnext.py(271): <module>")
        (cut,) = find(table, "autograd::engine::evaluate_function: torch::autograd...")
        self.assertEqual(
            values(cut, "self_cpu_mem_bytes", "self_device_mem_bytes", "calls"),
            (648, round(-42.09 * 2**20), 344),
        )

    @needs_shared
    def test_the_long_table_with_memory(self):
        (table,) = self.shared("conformer-memory")
        rows = table["rows"]
        memory = (
            "cpu_mem_bytes",
            "self_cpu_mem_bytes",
            "device_mem_bytes",
            "self_device_mem_bytes",
        )
        self.assertEqual(
            (len(rows), len({row["name"] for row in rows}), *footers(table)),
            (387, 318, 28_207 * MS, 14_423 * MS),
        )
        self.assertEqual(sum(min(values(row, *memory)) < 0 for row in rows), 75)
        self.assertEqual(
            values(find(table, "ProfilerStep*")[0], "self_cpu_ns", "calls", *memory),
            (8163 * MS, 20, -80, round(-6.06 * 1024), -140.5 * 1024, -223.75 * 2**30),
        )
        self.assertEqual(values(rows[0], "self_device_ns", "calls"), (5241 * MS, 5160))
        self.assertEqual(sum(row["cpu_total_ns"] == 0 for row in rows), 126)

    @needs_shared
    def test_24_titled_tables(self):
        tables = self.shared("causal-conv1d-24-tables")
        self.assertEqual([len(table["rows"]) for table in tables], [20] * 24)
        self.assertEqual(tables[0]["title"], "PROFILE TRACE: torch_eager | cuda_B2_D64_S128_W2")
        self.assertEqual(
            [footers(tables[0]), footers(tables[-1])], [(2138 * US, 19_361), (1848 * US, 1427 * US)]
        )
        self.assertEqual(
            [
                values(row, "cpu_total_ns", "device_total_ns")
                for row in find(tables[0], "torch_eager")
            ],
            [(0, 439_324), (2131 * US, 21_729)],
        )

    @needs_shared
    def test_the_tables_of_2019_and_2020(self):
        tables = self.shared("two-versions-pastebin")
        self.assertEqual(
            [footers(t) for t in tables], [(68_103 * US, 375_536 * US), (61_985 * US, 1050 * MS)]
        )
        self.assertEqual([(len(t["rows"]), len(find(t, "view"))) for t in tables], [(100, 16)] * 2)
        keys = ("name", "self_cpu_ns", "device_total_ns", "self_device_ns", "calls", "shapes")
        self.assertEqual(
            values(tables[0]["rows"][0], *keys), ("view", 37_819, 37_888, None, 1, "[]")
        )
