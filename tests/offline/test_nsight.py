"""The SQLite exports of Nsight Systems."""

import csv
import gzip
import io
import json
import shlex
import shutil
import sqlite3
import unittest
from collections import Counter
from contextlib import closing
from functools import cache

from gpusim import Fault, Job, nsight, simulate
from gpusim.nsight import BYTES, COMMUNICATOR, SESSION_START_NS, Capture, Export, global_id
from harness import MS, SECOND, SHARED, US, Case, column, ddptrace, events_by_rank, named, report
from nsight_cases import add_loop, loops, mpi_job, odd_export
from perfetto_engine import PerfettoCase, of

REAL = SHARED / "nsight"
needs_real = unittest.skipUnless(REAL.is_dir(), "../shared/nsight is absent")
JOBS = {
    "ddp": {},
    "fsdp": {"layout": "fsdp"},
    "experts": {"experts": True},
    "tp": {
        "layout": "tp",
        "ranks": 8,
        "tensor_parallel": 4,
        "ranks_per_host": 4,
        "clock_offset_s": 5,
    },
    "pipeline": {"layout": "pipeline", "ranks": 8, "stages": 4},
    "fused": {"layout": "pipeline", "stages": 4, "fused_p2p": True},
}


@cache
def simulated(name, cause=None):
    return simulate(Job(**JOBS[name], layers=4, faults=[Fault(2, cause)] if cause else []))


def answer(result):
    stragglers = [(each["rank"], each["cause"]) for each in result["stragglers"]]
    return stragglers, result["verdict"], result["collectives"], result["sends"]


def traffic(result):
    return sorted(
        (row["members"], row["op"], row["bytes"], row["count"]) for row in result["traffic"]
    )


def table_rows(*arguments):
    return list(csv.DictReader(io.StringIO(ddptrace("ops", "--format", "csv", *arguments).stdout)))


def edit(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


class SimulatedJobs(Case):
    def test_the_answer_is_that_of_the_same_jobs_profiler_traces(self):
        for name in JOBS:
            for cause in (None, "compute"):
                with self.subTest(name=name, cause=cause):
                    run, folder = simulated(name, cause), self.folder / f"{name}-{cause}"
                    expected = report(run.write(folder / "json"))
                    self.assertEqual(named(expected), [2] if cause else [])
                    by_rank = report(nsight.write_by_rank(run, folder / "ranks"))
                    self.assertEqual((answer(by_rank), by_rank["warnings"]), (answer(expected), []))
                    self.assertEqual(traffic(by_rank), traffic(expected))
                    capture = Capture(payloads="blobs", from_start=True)
                    by_host = report(nsight.write_by_host(run, folder / "hosts", capture))
                    self.assertEqual(answer(by_host), answer(expected))
                    self.assertEqual(traffic(by_host), traffic(expected))

    def test_a_slow_loader_and_a_slow_host_are_told_apart(self):
        for cause in ("input", "host"):
            result = report(nsight.write_by_host(simulated("ddp", cause), self.folder / cause))
            self.assertEqual(answer(result)[0], [(2, cause)])

    def test_poorer_captures_still_name_the_rank(self):
        for capture in (Capture(payloads=None), Capture(nvtx=False)):
            for cause in (None, "compute"):
                result = report(nsight.write_by_host(simulated("ddp", cause), self.out, capture))
                self.assertEqual(
                    answer(result)[:2], ([(2, cause)], "straggler") if cause else ([], "balanced")
                )
                advised = any("--include-json true" in each for each in result["warnings"])
                self.assertEqual(advised, capture.nvtx)

    def test_one_clock_pairs_the_sends_of_a_file_with_no_payloads(self):
        run = simulated("pipeline")
        result = report(nsight.write_by_host(run, self.out, Capture(payloads=None)))
        self.assertEqual(result["sends"], report(run.write(self.folder / "json"))["sends"])
        self.assertEqual(set(column(result, "source")), {"reference", "shared clock"})

    def test_an_all_to_all_is_known_by_either_of_pytorchs_signs(self):
        for removed in (
            "text LIKE 'nccl:%'",
            "textId IN (SELECT id FROM StringIds WHERE value = 'ncclCommCount')",
        ):
            nsight.write_by_host(simulated("experts"), self.out, Capture(payloads=None))
            result = report(
                edit(self.out / "host0.sqlite", f"DELETE FROM NVTX_EVENTS WHERE {removed}")
            )
            self.assertEqual({row["op"] for row in result["traffic"]}, {"allreduce", "alltoall"})

    def test_numbered_ranges_are_steps_only_if_their_numbers_rise(self):
        run = simulated("ddp")
        for name, is_step in (("Step_{}", True), ("batch {}", False), ("step 1{:.0}", False)):
            events = events_by_rank(
                self.merge(nsight.write_by_host(run, self.out, Capture(step_name=name)))
            )
            first = f"ProfilerStep#{run.first_step_number}"
            self.assertEqual(any(event["name"] == first for event in events[0]), is_step)

    def test_threads_and_temporary_files_change_nothing(self):
        folder = nsight.write_by_host(simulated("tp", "compute"), self.out)
        for command in (("report", "--format", "json"), ("merge", "-o", "/dev/stdout"), ("ops",)):
            self.assertEqual(
                ddptrace(*command, folder, "--threads", 1).stdout,
                ddptrace(*command, folder, "--threads", 3).stdout,
            )
        small = ddptrace("report", "--format", "json", folder, env={"DDPTRACE_WINDOW_KB": 16})
        self.assertEqual(answer(json.loads(small.stdout)), answer(report(folder)))

    def test_operator_tables_are_those_of_the_profiler(self):
        def operators(folder):
            rows = table_rows("--group-by", "shape", folder)
            return sorted(list(row.values()) for row in rows if row["name"].startswith("aten::"))

        run = simulated("ddp", "compute")
        expected = operators(run.write(self.folder / "json"))
        self.assertGreater(len(expected), 8)
        self.assertEqual(operators(nsight.write_by_host(run, self.out)), expected)


class Ranks(Case):
    def save(self, **exports):
        shutil.rmtree(self.out, ignore_errors=True)
        for name, export in exports.items():
            export.save(self.out / f"{name}.sqlite")
        return report(self.out)

    def test_gpus_give_the_order_and_the_guess_is_told(self):
        result = self.save(job=loops([30, 10, 20], late=30))
        self.assertEqual(named(result), [0])
        self.assert_warns(result, "job.sqlite", "guess", "rank 0 is process 30 on GPU 0 of node")

    def test_hosts_with_the_same_pids_are_not_blended(self):
        result = self.save(a=loops([1, 2], host="x"), b=loops([1, 2], late=1, host="y"))
        self.assertEqual((named(result), column(result, "host")), ([2], ["x", "x", "y", "y"]))
        self.assertEqual({row["rank"] for row in table_rows(self.out)}, set("0123"))

    def test_a_launcher_around_several_ranks_numbers_the_hosts(self):
        first = loops([1, 2], late=1, host="x", environment={"SLURM_PROCID": 1})
        self.assertEqual(
            named(self.save(a=first, b=loops([1, 2], host="y", environment={"SLURM_PROCID": 0}))),
            [2],
        )

    def test_each_launchers_variables_give_the_rank(self):
        for variable in ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"):
            others = {"LOCAL_RANK": 0, "SLURM_PROCID": 0}
            result = self.save(
                **{
                    name: loops([7 + rank], late=7, environment=others | {variable: rank})
                    for name, rank in zip("abc", (2, 0, 1))
                }
            )
            self.assertEqual((named(result), result["warnings"]), ([0], []))

    def test_an_old_export_has_its_environment_in_one_value(self):
        export = loops([7])
        environment = f"PATH={'x' * 20_000};RANK=2;WORLD_SIZE=4"
        export.add("TARGET_INFO_SYSTEM_ENV", "DeviceEnvironment", environment)
        self.assertEqual(self.save(job=export)["missing_ranks"], [0, 1, 3])

    def test_a_rank_that_all_inherit_gives_way_to_the_names(self):
        result = self.save(
            **{
                f"p{9 - n}_rank{n}": loops([n + 1], late=1, environment={"SLURM_PROCID": 0})
                for n in range(3)
            }
        )
        self.assertEqual(named(result), [0])
        self.assert_warns(result, "from the file's name")

    def test_nccl_gives_the_ranks_if_its_start_was_captured(self):
        export = loops([10, 11, 12], late=10)
        for pid, rank in ((10, 2), (11, 0), (12, 1)):
            for number, size, index in ((5, 3, rank), (6 + rank // 2, 2, rank % 2)):
                payload = {COMMUNICATOR: number, "No. of ranks": size, "Rank": index}
                export.nccl(
                    -number * MS, -number * MS + US, global_id(pid, pid), "ncclCommSplit", payload
                )
        result = self.save(job=export)
        self.assertEqual((named(result), result["warnings"]), ([2], []))

    def test_mpi_gives_ranks_collectives_and_sends(self):
        result = self.save(job=mpi_job())
        self.assertEqual((named(result), result["warnings"]), ([1], []))
        self.assertEqual((result["collectives"]["matched"], result["sends"]["matched"]), (12, 12))
        self.assertIn("between collectives is 9.0 ms", ddptrace("report", self.out).stdout)

    def test_helpers_are_no_ranks(self):
        export = loops([10, 11], late=11)
        export.range(0, MS, global_id(3, 3), "torchrun")
        export.call(0, MS, global_id(4, 4), 1, "cuInit")
        export.kernel(0, MS, 0, 7, 1, 5, "decode")
        result = self.save(job=export)
        self.assertEqual((named(result), result["world_size"]), ([1], 2))
        self.assert_warns(result, "left out process 5")

    def test_a_process_with_nccl_on_several_gpus_is_a_rank_on_each(self):
        export = Export("node")
        for device in range(3):
            add_loop(export, 5, device, is_late=device == 1, first_id=100 * device)
        result = self.save(job=export)
        self.assertEqual(
            (named(result), result["collectives"]), ([1], {"matched": 12, "unmatched": 0})
        )

    def test_a_long_run_keeps_each_ranks_pieces_apart(self):
        expected = answer(self.save(job=loops([1, 2, 3], late=3, steps=2500)))
        small = ddptrace("report", "--format", "json", self.out, env={"DDPTRACE_WINDOW_KB": 64})
        self.assertEqual((answer(json.loads(small.stdout)), expected[0][0][0]), (expected, 2))

    def test_windows_of_the_same_processes_are_one_run(self):
        result = self.save(
            a=loops([1, 2], late=2), b=loops([1, 2], late=2, start=100 * SECOND, first_id=50)
        )
        self.assertEqual((named(result), result["collectives"]["matched"]), ([1], 24))

    def test_the_newest_of_two_runs_is_read(self):
        for pid, host, later in (
            (3, "node", SECOND),
            (1, "node", SECOND),
            (3, "other", 600 * SECOND),
        ):
            result = self.save(
                a=loops([pid, pid + 1], late=pid, host=host, start=later), b=loops([1, 2], late=2)
            )
            self.assertEqual((named(result), result["world_size"]), ([0], 2))
            self.assertEqual({row["calls"] for row in table_rows(self.out)}, {"12"})
            self.assert_warns(result, "--run")

    def test_a_copy_is_read_once(self):
        clean = self.save(job=loops([1, 2], late=2))
        (self.out / "job.sqlite.gz").write_bytes(
            gzip.compress((self.out / "job.sqlite").read_bytes())
        )
        self.assertEqual(answer(report(self.out)), answer(clean))


class Files(Case):
    def setUp(self):
        super().setUp()
        self.path = loops([1, 2], late=2).save(self.out / "job.sqlite")
        self.clean = answer(report(self.path))
        self.assertEqual((self.clean[0][0][0], self.clean[2]["matched"]), (1, 12))

    def refusal(self, path):
        text = ddptrace("report", path, status=1).stderr
        self.assertIn(path.name, text)
        return text

    def test_any_name_packing_or_journal_mode_is_read_and_left_alone(self):
        data = edit(self.path, "PRAGMA journal_mode = WAL").read_bytes()
        self.path.unlink()
        (temporary := self.folder / "tmp").mkdir()
        for name, content in (("a?b#c%41 &mode=rw", data), ("x.sqlite.gz", gzip.compress(data))):
            (self.out / name).write_bytes(content)
            result = ddptrace(
                "report", "--format", "json", name, cwd=self.out, env={"TMPDIR": temporary}
            )
            self.assertEqual(answer(json.loads(result.stdout)), self.clean)
            self.assertEqual([path.read_bytes() for path in self.out.iterdir()], [content])
            self.assertEqual(list(temporary.iterdir()), [])
            (self.out / name).unlink()

    def test_normalized_times_and_absent_columns_and_tables(self):
        shift = f"SET start = start + {SESSION_START_NS}, end = end + {SESSION_START_NS}"
        for script in (
            ";".join(f"UPDATE CUPTI_ACTIVITY_KIND_{k} {shift}" for k in ("KERNEL", "RUNTIME")),
            "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME demangledName TO shortName",
            "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME gridX TO other",
            "DROP TABLE TARGET_INFO_SESSION_START_TIME; DROP TABLE TARGET_INFO_SYSTEM_ENV",
        ):
            changed = edit(shutil.copy(self.path, self.folder / "changed.sqlite"), script)
            self.assertEqual(answer(report(changed)), self.clean, script)

    def test_a_cut_or_damaged_file_is_named(self):
        data = self.path.read_bytes()
        for content in (
            data[:50],
            data[:8192],
            data[:-100],
            data[:-4096] + bytes(4096),
            gzip.compress(data)[:-200],
        ):
            self.path.write_bytes(content)
            self.assertIn("cut short or damaged", self.refusal(self.path))
        self.path.write_bytes(b"")
        self.refusal(self.path)

    def test_wrong_times_are_counted(self):
        for value in ("NULL", "'x'", 2**63 - 1, -(2**63), "start - 1", 10**15):
            script = f"UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = {value} WHERE rowid = 3"
            self.assert_warns(report(edit(self.path, script)), "job.sqlite: 1 event of process 1")

    def test_the_profilers_own_losses_are_passed_on(self):
        export = loops([1, 2])
        for pid in (2, 99):
            export.add("DIAGNOSTIC_EVENT", 2, "CUPTI dropped 7 records. More.", global_id(pid))
        told = [each for each in report(export.save(self.path))["warnings"] if "CUPTI" in each]
        self.assertEqual(
            told, [f'{self.path}: Nsight Systems says of process 2: "CUPTI dropped 7 records".']
        )

    def test_graphs_traced_as_wholes_are_never_called_balanced(self):
        result = report(loops([1, 2], graphs=True).save(self.path))
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "--cuda-graph-trace=node")

    def test_a_view_or_a_generated_column_is_not_run(self):
        endless = (
            "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n"
        )
        script = f"""CREATE VIEW NVTX_EVENTS AS {endless};
            ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD shortName AS (zeroblob(900000000))"""
        self.assertEqual(answer(report(edit(self.path, script))), self.clean)

    def test_a_small_file_cannot_cause_much_work(self):
        script = f"""CREATE TABLE NVTX_EVENTS AS WITH RECURSIVE n(start) AS
            (SELECT 1 UNION ALL SELECT start + 1 FROM n LIMIT 9000) SELECT * FROM n;
            ALTER TABLE NVTX_EVENTS ADD text DEFAULT '{"x" * 100_000}'"""
        self.assertIn("far more than a file of its size", self.refusal(edit(self.path, script)))

    def test_another_database_is_refused_alone_and_harmless_in_a_folder(self):
        other = edit(self.out / "mlflow.sqlite", "CREATE TABLE runs (name)")
        self.assertIn("no export of Nsight Systems", self.refusal(other))
        self.assertEqual(answer(report(self.out)), self.clean)
        self.path.unlink()
        self.assertEqual(named(report(simulated("ddp", "compute").write(self.out))), [2])

    def test_an_export_with_no_gpu_work_says_what_to_trace(self):
        export = Export()
        export.nccl(0, MS, global_id(1), "ncclAllReduce", {BYTES: 4})
        self.assertIn("--trace=cuda", self.refusal(export.save(self.path)))

    def test_a_report_gets_the_command_that_exports_it(self):
        for name in ("it's $(x) `y`.nsys-rep", "-old.qdrep"):
            (self.folder / name).write_bytes(b"NVIDIA Tegra Profiler Report 1.\n")
            for command in (["report"], ["ops"], ["merge", "-o", "m.json"]):
                text = ddptrace(*command, "--", name, cwd=self.folder, status=1).stderr
                words = shlex.split(text[text.index("nsys export") :])
                path = f"./{name}" if name[0] == "-" else name
                export = path.rpartition(".")[0] + ".sqlite"
                self.assertEqual(
                    words,
                    [
                        *"nsys export --type sqlite --include-json true --output".split(),
                        export,
                        path,
                    ],
                )

    def test_a_packed_report_must_be_unpacked_first(self):
        path = self.folder / "a.nsys-rep.gz"
        path.write_bytes(gzip.compress(b"NVIDIA Tegra Profiler Report 1.\n"))
        self.assertRegex(self.refusal(path), r"Unpack and export it.*/a.sqlite \S+/a.nsys-rep\n")

    def test_a_report_beside_its_export_is_no_error(self):
        warnings = report(self.path)["warnings"]
        (self.out / "job.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 1.\n")
        for path in (self.out, self.out / "job.nsys-rep"):
            self.assertEqual(
                (answer(report(path)), report(path)["warnings"]), (self.clean, warnings)
            )

    def test_a_report_with_no_export_is_told_of_among_exports(self):
        (self.out / "second.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 1.\n")
        self.assert_warns(report(self.out), "second.nsys-rep", "nsys export")

    def test_every_kind_of_range_reaches_the_timeline(self):
        events = events_by_rank(self.merge(odd_export().save(self.path)))[0]
        by_name = {event["name"]: event for event in events}
        arguments = {"Sequence number": 3, "Record function id": 9, "Input Dims": [[2, 3], []]}
        self.assertEqual(by_name["aten::mm"]["args"], arguments)
        self.assertEqual(
            (by_name["never ends"]["args"], by_name["never ends"]["dur"]),
            ({"finished": False}, 30_900),
        )
        self.assertEqual((by_name["a mark"]["ph"], by_name["second"]["dur"]), ("i", 4000))
        self.assertIn('say "hi" \\ ?[31m?', by_name)
        self.assertNotIn("NCCL", by_name)
        self.assertEqual(of(events, "kernel")[1]["args"]["Process Group Name"], "0x" + "f" * 16)


@needs_real
class RealExport(Case):
    def test_its_kernels_are_all_there_and_each_exchange_is_matched(self):
        counts, exchanges = Counter(), Counter()
        for rank, events in events_by_rank(self.merge(REAL)).items():
            counts[rank] = len(of(events, "kernel"))
        for row in table_rows(REAL):
            if "SendRecv" in row["name"]:
                exchanges[row["rank"]] = (row["calls"], round(int(row["self_device_ns"]) / MS, 1))
        self.assertEqual(counts, {0: 1993, 1: 2017})
        self.assertEqual(exchanges, {"0": ("33", 17.2), "1": ("33", 8.2)})
        result = report(REAL)
        self.assertEqual(
            (result["collectives"], named(result)), ({"matched": 33, "unmatched": 0}, [])
        )


class InPerfetto(PerfettoCase):
    @needs_real
    def test_the_real_export(self):
        self.assertGreater(self.check(REAL), 30)
