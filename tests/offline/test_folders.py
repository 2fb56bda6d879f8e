"""Copies, reruns and strangers in a folder. Each case gives the answer of its clean form."""

import gzip
import json
import shutil

import flight_dumps
import job_logs
from archives import zip_of
from gpusim import plain_job, simulate, slow
from harness import ROOT, Case, column, ddptrace, named, report

RECORDING = ROOT / "tests/data/format-1"
DAY_US = 86_400 * 10**6


class Folder(Case):
    def assert_as_clean(self, *arguments):
        """Returns the warnings that the clean form lacks."""
        result = report(*arguments or [self.out])
        self.assertEqual(result | {"warnings": []}, self.clean | {"warnings": []})
        return [w for w in result["warnings"] if w not in self.clean["warnings"]]


class RankFiles(Folder):
    def setUp(self):
        super().setUp()
        shutil.copytree(RECORDING, self.out)
        self.clean = report(self.out)
        self.path = sorted(self.out.iterdir())[1]

    def test_copies_are_named_and_not_read(self):
        shutil.copy(self.path, self.out / f"{self.path.stem} (1).ddpt")
        shutil.copytree(RECORDING, self.out / "backup")
        (warning,) = self.assert_as_clean()
        self.assertIn(f"{self.path.stem} (1).ddpt (a copy of {self.path})", warning)
        self.assertIn("3 files", warning)
        self.assertIn("Rank 1 (node0) holds up", ddptrace("watch", "--once", self.out).stdout)

    def test_the_fuller_copy_is_read_whatever_its_name(self):
        data = self.path.read_bytes()
        (self.out / "a later copy.ddpt.gz").write_bytes(gzip.compress(data))
        self.path.write_bytes(data[: len(data) * 2 // 3])
        (warning,) = self.assert_as_clean()
        self.assertIn(f"{self.path} (a copy of", warning)

    def test_other_files_do_not_make_a_run(self):
        for number in range(9):
            (self.out / f"state{number}.json").write_text('{"global_step": 1}')
        (self.out / "slurm-1.out").write_text("loss 1\n")
        (warning,) = self.assert_as_clean()
        self.assertRegex(warning, "^Left out 9 files with no trace: .*state0.json.* and 4 more.$")

    def test_a_log_that_cannot_be_unpacked_is_named(self):
        (self.out / "job.log.gz").write_bytes(gzip.compress(b"loss 1\n")[:12])
        (warning,) = self.assert_as_clean()
        self.assertRegex(warning, "damaged.*job.log.gz")

    def test_a_log_with_no_failure_is_no_all_clear(self):
        (self.folder / "job.o12").write_text("loss 1\n")
        error = ddptrace("report", self.folder / "job.o12", status=1).stderr
        self.assertIn("job.o12: no line of the log tells of a timeout", error)

    def test_a_large_text_is_not_searched(self):
        with (self.out / "corpus.txt").open("w") as corpus:
            corpus.write("words " * 999)
            corpus.truncate(1 << 30)
        (warning,) = self.assert_as_clean()
        self.assertIn("corpus.txt", warning)

    def test_they_are_preferred_to_traces(self):
        simulate(plain_job(delay=slow(2))).write(self.out / "traces")
        (warning,) = self.assert_as_clean()
        self.assertIn("--run: profiler (4 files", warning)
        self.assertEqual(named(report(self.out, "--run", "profiler")), [2])

    def test_a_kind_with_no_usable_file_gives_way(self):
        for path in self.out.iterdir():
            path.write_bytes(b"")
        simulate(plain_job(delay=slow(2))).write(self.out / "traces")
        result = report(self.out)
        self.assertEqual(named(result), [2])
        self.assert_warns(result, self.path.name, "empty")


class Traces(Folder):
    def setUp(self):
        super().setUp()
        simulate(plain_job(delay=slow(2))).write(self.out)
        self.clean = report(self.out)
        self.paths = sorted(self.out.iterdir())

    def write_rerun(self, days, ranks=4, pid_shift=0, id_shift=0, keeps=range(4)):
        """Rank 1 is slow in it."""
        folder = simulate(plain_job(ranks=ranks, delay=slow(1))).write(self.folder / "scratch")
        for rank, path in enumerate(sorted(folder.iterdir())):
            trace = json.loads(path.read_text())
            for event in trace["traceEvents"]:
                event["ts"] = event.get("ts", 0) + days * DAY_US
                event["pid"] += pid_shift
                if "External id" in event.get("args", {}):
                    event["args"]["External id"] += id_shift
            if rank in keeps:
                (self.out / f"day{days}_rank{rank}.json").write_text(json.dumps(trace))
        shutil.rmtree(folder)

    def test_a_trace_beside_its_packed_form(self):
        tables = ddptrace("ops", self.out).stdout
        for path in self.paths:
            path.with_suffix(".json.gz").write_bytes(gzip.compress(path.read_bytes()))
        (warning,) = self.assert_as_clean()
        self.assertIn(f"rank3.json.gz (a copy of {self.paths[3]})", warning)
        self.assertEqual(ddptrace("ops", self.out).stdout, tables)

    def test_a_copy_that_was_cut_short_loses(self):
        data = self.paths[2].read_bytes()
        (self.out / "rank2 (1).json").write_bytes(data)
        (self.out / "rank2 - Copy.json.gz").write_bytes(gzip.compress(data)[:-4])
        self.paths[2].write_bytes(data[:-999])
        (warning,) = self.assert_as_clean()
        self.assertEqual(warning.count("rank2 (1).json)"), 2)

    def test_a_copy_that_was_saved_again(self):
        text = json.dumps(json.loads(self.paths[1].read_text()), indent=1)
        (self.out / "for the viewer.json").write_text(text)
        (warning,) = self.assert_as_clean()
        self.assertIn("for the viewer.json (a copy of", warning)

    def test_equal_files_of_different_ranks_are_no_copies(self):
        events = json.dumps(json.loads(self.paths[0].read_text())["traceEvents"])
        for number, form in enumerate(("rank{}.json", "rank{}/a.json", "{}/a.json")):
            for rank in range(3):
                path = self.folder / f"case{number}" / form.format(rank)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(events)
            self.assertEqual(column(report(self.folder / f"case{number}"), "rank"), [0, 1, 2])

    def test_checkpoints_cost_one_warning(self):
        for number in range(30):
            (self.out / f"checkpoint-{number}").mkdir()
            (self.out / f"checkpoint-{number}/trainer_state.json").write_text('{"step": 1}')
        (warning,) = self.assert_as_clean()
        self.assertIn("30 files", warning)
        self.assertEqual(len(self.assert_as_clean(*self.out.rglob("*.json"))), 1)
        self.assertEqual(ddptrace("ops", self.out).stderr.count("\n"), 1)

    def test_the_newest_of_several_runs_is_read(self):
        self.write_rerun(-1)  # with the same pids, as in a container
        self.write_rerun(-2, pid_shift=7, keeps=(1, 2))
        self.write_rerun(-3, ranks=2)
        for flags in ([], ["--run", "profiler"]):
            (warning,) = self.assert_as_clean(self.out, *flags)
            self.assertRegex(
                warning,
                r"newest run, profiler.4\. .*: profiler.3 \(4 ranks.*profiler.1 \(2 ranks, 20",
            )
        self.assertEqual(self.assert_as_clean(self.out, "--run", "profiler.4"), [])
        self.assertEqual(named(report(self.out, "--run", "profiler.3")), [1])
        self.assertEqual(report(self.out, "--run", "profiler.2")["missing_ranks"], [0, 3])
        error = ddptrace("report", self.out, "--run", "profiler.5", status=1).stderr
        self.assertRegex(error, "no run is named profiler.5; .*profiler.4")
        self.assertEqual(self.merge(self.out), self.merge(*self.paths))

    def test_ops_reads_the_newest_run_too(self):
        tables = ddptrace("ops", self.out).stdout
        self.write_rerun(-1)
        self.assertEqual(ddptrace("ops", self.out).stdout, tables)

    def test_damage_in_an_older_run_is_not_told(self):
        self.write_rerun(-1)
        path = self.out / "day-1_rank0.json"
        path.write_bytes(path.read_bytes()[:-99])
        self.assertEqual(len(self.assert_as_clean()), 1)

    def test_a_second_profiler_in_one_process_gives_a_window(self):
        self.write_rerun(1, id_shift=10**6)
        result = report(self.out)
        self.assertEqual(column(result, "events"), [2 * n for n in column(self.clean, "events")])
        self.assert_warns(result, "windows of one run", "step numbers repeat")


class OtherKinds(Folder):
    def write_dumps(self):
        job = flight_dumps.Job(flight_dumps.data_parallel(4), frozen={2: 10})
        flight_dumps.write(job.run().dumps(), self.out, name="_dump_{}")

    def write_log(self, name):
        """Its watchdog lines are far from its start."""
        text = job_logs.Job().times_out((0, 1, 3)).text(job_logs.LABELS["none"])
        self.out.mkdir(exist_ok=True)
        (self.out / name).write_text("loss 1\n" * 9999 + text)
        return self.out / name

    def test_a_log_is_found_under_its_usual_names(self):
        path = self.write_log("job.log")
        expected = report(path)["hang"]
        for name in ("slurm-1.out", "job.o123", "output.log.1", "JOB.ERR", "stderr", "workerlog.0"):
            path = path.rename(self.out / name)
            self.assertEqual(report(self.out)["hang"], expected, name)

    def test_copies_of_a_log(self):
        data = self.write_log("slurm-12.out").read_bytes()
        self.clean = report(self.out)
        (self.out / "slurm-12 (1).out.gz").write_bytes(gzip.compress(data))
        (self.out / "copy.txt").write_bytes(data[:-9])
        (self.out / "logs.zip").write_bytes(zip_of({"slurm-12.out": data}))
        (warning,) = self.assert_as_clean()
        self.assertEqual(warning.count(f"(a copy of {self.out}/slurm-12.out)"), 3)

    def test_copies_of_dumps(self):
        self.write_dumps()
        self.clean = report(self.out)
        files = {path.name: path.read_bytes() for path in self.out.iterdir()}
        (self.out / "dumps.zip").write_bytes(zip_of(files))
        (self.out / "_dump_3 (1)").write_bytes(files["_dump_3"])
        (warning,) = self.assert_as_clean()
        self.assertIn("5 files", warning)

    def test_each_kind_gives_way_to_one_that_tells_more(self):
        self.write_log("job.log")
        (self.out / "a.nsys-rep").write_text("NVIDIA")
        result = report(self.out)
        self.assertEqual(result["hang"]["suspect_ranks"], [2])
        self.assert_warns(result, "a.nsys-rep", "nsys export")
        self.write_dumps()
        result = report(self.out)
        self.assertEqual(result["hang"]["culprit_ranks"], [2])
        self.assert_warns(result, "tells most, flight", "log (1 file")
        (self.out / "a.nsys-rep").unlink()
        error = ddptrace("merge", self.out, "-o", self.folder / "a.json", status=1).stderr
        self.assertIn("dump has no timeline", error)
        simulate(plain_job(delay=slow(1))).write(self.out / "traces")
        self.assertEqual(named(report(self.out)), [1])
        self.assertEqual(report(self.out, "--run", "flight")["hang"], result["hang"])
