"""The logs of NCCL's Inspector plugin: real ones from the rig, and those of simulated jobs."""

import gzip
import json
from functools import cache

import gpusim
from gpusim import inspector
from harness import MS, ROOT, US, Case, ddptrace, report
from op_tables import find, ops

REAL = ROOT / "tests/data/inspector"
LAYOUTS = {
    "ddp": {},
    "fsdp": {"layout": "fsdp"},
    "tp": {"layout": "tp", "tensor_parallel": 2},
    "pipeline": {"layout": "pipeline"},
}


@cache
def simulated(layout="ddp", slow=None):
    faults = [] if slow is None else [gpusim.Fault(slow, "compute", 0.3)]
    shape = {"steps": 16, "layers": 3, "ranks_per_host": 2, "clock_offset_s": 0.05}
    return gpusim.simulate(gpusim.Job(faults=faults, **shape, **LAYOUTS[layout]))


def named(result):
    return [straggler["rank"] for straggler in result["stragglers"]]


def answer(result):
    return result["verdict"], result["stragglers"], result["traffic"]


def joined(*folders):
    return "".join(path.read_text() for folder in folders for path in sorted(folder.iterdir()))


class Inspector(Case):
    def write(self, layout="ddp", slow=None, name="run", **options):
        return inspector.write(simulated(layout, slow), self.folder / name, **options)

    def edit(self, folder, change, pattern="*"):
        """`change` alters a line's object in place, and returns True to leave the line out."""
        for path in folder.glob(pattern):
            lines = [json.loads(line) for line in path.read_text().splitlines()]
            path.write_text("".join(json.dumps(line) + "\n" for line in lines if not change(line)))
        return folder

    def test_real_logs(self):
        for name, slow in (
            ("2.28-healthy", []),
            ("2.28-hot-gpu", [2]),
            ("2.30-healthy", []),
            ("2.30-hot-gpu", [3]),
        ):
            result = report(REAL / f"{name}.log.gz")
            self.assertEqual(
                (result["verdict"], named(result)), ("straggler" if slow else "balanced", slow)
            )
        result = report(REAL / "2.30-untraced.log.gz")
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "VERBOSE=1")

    def test_without_sends_several_late_ranks_are_named_only_as_a_host(self):
        for slow, expected in (((2, 3), [2, 3]), ((1, 2), [])):
            faults = [gpusim.Fault(rank, "compute", 0.3) for rank in slow]
            job = gpusim.Job(ranks=8, faults=faults, steps=16, layers=3, ranks_per_host=2)
            result = report(inspector.write(gpusim.simulate(job), self.folder / f"run{slow[0]}"))
            self.assertEqual(sorted(named(result)), expected)
            self.assertEqual(result["verdict"], "straggler" if expected else "inconclusive")

    def test_bandwidth_is_that_of_the_last_member_to_arrive(self):
        path = REAL / "2.28-hot-gpu.log.gz"
        records = [json.loads(line) for line in gzip.open(path)]
        own = sorted(r["coll_perf"]["coll_busbw_gbs"] for r in records if r["header"]["rank"] == 2)
        (row,) = report(path)["traffic"]
        self.assertAlmostEqual(row["busbw_gb_s"] / own[len(own) // 2], 1, delta=0.02)
        self.assertAlmostEqual(row["skew_ns"]["median"], 16 * MS, delta=MS)

    def test_sizes_are_those_of_a_profiler_trace(self):
        def rows(folder):
            traffic = report(folder)["traffic"]
            return sorted((row["op"], row["bytes"] // 16) for row in traffic)

        traces = simulated("fsdp").write(self.folder / "traces")
        self.assertEqual(rows(self.write("fsdp")), rows(traces))

    def test_the_slow_rank_is_named_and_no_other(self):
        traced = {"verbose": True, "grouped": True, "interval_us": 100_000}
        for layout, options in (
            *((layout, traced) for layout in LAYOUTS),
            ("ddp", {"ring": 1}),
            ("ddp", {"interval_us": 200_000}),
            ("fsdp", {}),
        ):
            for slow in (None, 1):
                result = report(self.write(layout, slow, **options))
                self.assertEqual(named(result), [] if slow is None else [slow], (layout, options))
                self.assertNotEqual(result["verdict"], "inconclusive", (layout, options))

    def test_a_slow_group_has_less_bandwidth(self):
        job = gpusim.Job("tp", 8, tensor_parallel=2, slow_network=4, slow_group=("tp", 4))
        result = report(inspector.write(gpusim.simulate(job), self.out, verbose=True))
        slowest = min(result["traffic"], key=lambda row: row["algbw_gb_s"])
        self.assertEqual((named(result), slowest["members"]), ([], "4, 5"))
        self.assertIn("slow_link", [finding["kind"] for finding in result["findings"]])

    def test_what_cannot_be_told_is_inconclusive_with_advice(self):
        for layout, slow, options, advice in (
            ("ddp", None, {"ring": 1, "interval_us": 30_000}, "only the last collective"),
            ("tp", 1, {"ring": 1, "interval_us": 30_000}, "only the last collective"),
            ("ddp", None, {"min_bytes": 8192}, "MIN_SIZE_BYTES=0"),
            ("pipeline", None, {"min_bytes": 8192, "verbose": True}, "MIN_SIZE_BYTES=0"),
            ("tp", 1, {"interval_us": 200_000}, "VERBOSE=1"),
            ("ddp", None, {"interval_us": 10**9}, "VERBOSE=1"),
            ("pipeline", 1, {"sends": False, "verbose": True}, "stages of a pipeline"),
        ):
            result = report(self.write(layout, slow, **options))
            self.assertEqual((result["verdict"], named(result)), ("inconclusive", []), options)
            self.assert_warns(result, advice)

    def test_gaps_never_pair_different_collectives(self):
        folder = self.write(verbose=True)
        self.edit(folder, lambda line: line["coll_perf"]["coll_sn"] % 6 == 1, "node0-pid101.log")
        result = report(folder)
        self.assert_warns(result, "node0-pid101.log", "no record of")
        self.assertLess(max(row["skew_ns"]["p95"] for row in result["traffic"]), MS)
        self.assertEqual(named(result), [])

    def test_ranks_come_from_the_largest_communicator_or_else_from_hosts(self):
        def reverse_pids(line):
            line["metadata"]["pid"] = 999 - line["metadata"]["pid"]

        self.assertEqual(named(report(self.edit(self.write(slow=1), reverse_pids))), [1])
        result = report(self.edit(self.write("tp", 1, verbose=True), reverse_pids))
        self.assertEqual(result["ranks"][named(result)[0]]["host"], "node0, pid 898")
        self.assert_warns(result, "numbered by host and pid")

    def test_a_missing_file(self):
        (self.write(slow=3) / "node1-pid101.log").unlink()
        result = report(self.folder / "run")
        self.assertEqual((result["verdict"], named(result)), ("inconclusive", []))
        self.assert_warns(result, "No usable file for rank 3")

    def test_one_process_with_several_gpus(self):
        folder = self.edit(self.write(slow=1), lambda line: line["metadata"].update(pid=7))
        (self.folder / "all.log").write_text(joined(folder))
        self.assertEqual(named(report(self.folder / "all.log")), [1])

    def test_the_same_answer_however_it_was_saved(self):
        folder = self.write(slow=1, grouped=True)
        expected, text = answer(report(folder)), joined(folder)
        for data in (text.encode(), text.replace("\n", "\r\n").encode("utf-16"), text.encode() * 2):
            (self.folder / "all.txt").write_bytes(data)
            self.assertEqual(answer(report(self.folder / "all.txt")), expected)
        lines = (folder / "node0-pid101.log").read_text().splitlines(keepends=True)
        (folder / "backup.log").write_text("".join(lines[2:20]))
        self.assertEqual(answer(report(folder)), expected)
        self.assert_warns(report(folder), "backup.log: left out", "node0-pid101.log")

    def test_runs_with_the_same_pids_are_not_blended(self):
        old, new = self.write(slow=1, name="a/old"), self.write(slow=2, name="a/new", start_s=60)
        result = report(self.folder / "a")
        self.assertEqual(answer(result), answer(report(new)))
        self.assert_warns(result, "newest run", "--run: inspector.1")
        self.assertEqual(named(report(self.folder / "a", "--run", "inspector.1")), [1])
        self.assertEqual(ops(self.folder / "a")["across_ranks"], ops(new)["across_ranks"])
        for order in ((old, new), (new, old)):
            (self.folder / "all.log").write_text(joined(*order))
            result = report(self.folder / "all.log")
            self.assertEqual(answer(result), answer(report(new)))
            self.assert_warns(result, "left out 1 older", "all.log")

    def test_cut_and_damaged_files_are_named(self):
        for grouped in (False, True):
            path = self.write(slow=1, grouped=grouped, interval_us=100_000) / "node1-pid100.log"
            data = path.read_bytes()
            for damaged in (
                data[:-40],
                data[40:],
                data.replace(b'"coll_sn":9,', b'"coll_sn":-9,'),
                data.replace(b'"n_ranks":4', b'"n_ranks":\0', 1),
                gzip.compress(data)[:-30],
                *([data[: data.rindex(b'{"coll_perf"')]] if grouped else []),
            ):
                path.write_bytes(damaged)
                result = report(path.parent)
                self.assertRegex("\n".join(result["warnings"]), r"node1-pid100.log\b.* cut")
                self.assertIn(named(result), ([], [1]))

    def test_records_after_a_lost_header_go_to_no_communicator(self):
        path = self.write("tp", grouped=True) / "node0-pid100.log"
        lines = path.read_text().splitlines(keepends=True)
        headers = [at for at, line in enumerate(lines) if "dump_stats" in line]
        path.write_text("".join(lines[: headers[5]] + lines[headers[5] + 1 :]))
        self.assert_warns(report(path.parent), f"pid100.log:{headers[5] + 1}: left out")

    def test_prometheus_metrics_get_advice(self):
        path = self.folder / "nccl_inspector_metrics_1.prom"
        path.write_text('nccl_bus_bandwidth_gbs{collective="AllReduce"} 41.5\n')
        self.assertIn("PROM_DUMP=0", ddptrace("report", self.folder, status=1).stderr)

    def test_merge_and_ops(self):
        folder = self.write(slow=1, verbose=True)
        records = [json.loads(line) for line in joined(folder).splitlines()]
        slices = [e for e in self.merge(folder)["traceEvents"] if e["name"] == "nccl:allreduce"]
        self.assertEqual(len(slices), len(records))
        ends = [e["ts"] + e["dur"] for e in slices if e["args"]["nccl_sequence"] == 20]
        self.assertEqual(len(ends), 4)
        self.assertLess(max(ends) - min(ends), 300)
        result = ops(folder)
        own = [r["coll_perf"]["coll_exec_time_us"] for r in records if r["header"]["rank"] == 2]
        (row,) = find(result["tables"][2], "nccl:allreduce")
        self.assertEqual((row["calls"], row["self_device_ns"]), (len(own), sum(own) * US))
        self.assertEqual(result["across_ranks"][0]["fastest_rank"], 1)
