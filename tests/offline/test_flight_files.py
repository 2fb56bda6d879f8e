"""Flight Recorder dumps as files: their forms, names, versions, times and damage."""

import gzip
import json
import os
import pickle
import random
import tarfile

import job_logs
from flight_dumps import MS, Job, as_json, as_pickle, data_parallel, write
from harness import SECOND, Case, ddptrace, named, report


def stuck(ranks=4):
    return Job(data_parallel(ranks), frozen={2: 10}).run().dumps()


def culprits(*inputs):
    return report(*inputs)["hang"]["culprit_ranks"]


class Forms(Case):
    def test_each_encoding_gives_the_same_answer(self):
        for number, encode in enumerate(
            (
                *(lambda dump, n=n: pickle.dumps(dump, protocol=n) for n in (3, 4, 5)),
                lambda dump: json.dumps(json.loads(json.dumps(dump), parse_int=float)).encode(),
                lambda dump: gzip.compress(as_pickle(dump)),
                lambda dump: json.dumps(dump, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
            )
        ):
            clean = report(write(stuck(), self.folder / "clean"))["hang"]
            self.assertEqual(
                report(write(stuck(), self.folder / str(number), encode))["hang"], clean
            )

    def test_the_rank_is_found_in_any_name(self):
        for number, name in enumerate(
            (
                "_dump_{}",
                "job77_{:03}.pkl",
                "{}-20261231-120000.json",
                "RANK{}_pid31337.PICKLE",
                "trace_{} (1)",
            )
        ):
            folder = write(stuck(12), self.folder / "abcde"[number], name=name)
            self.assertEqual(culprits(folder), [2], name)

    def test_the_rank_may_be_that_of_a_folder(self):
        for rank, dump in enumerate(stuck()):
            write([dump], self.out / f"worker-{rank}", name="dump.pkl")
        self.assertEqual(culprits(self.out), [2])

    def test_a_name_with_no_rank_is_left_out(self):
        self.out = write(stuck(), self.folder / "run0")
        (self.out / "nccl_trace_rank_0").rename(self.out / "mine.pkl")
        result = report(self.out)
        self.assertEqual(result["hang"]["culprit_ranks"], [2])
        self.assert_warns(result, "mine.pkl", "does not tell its rank")

    def test_of_a_pickle_and_json_the_one_with_stacks_is_read(self):
        write(stuck(), self.out)
        write(stuck(), self.out, as_json, "nccl_trace_rank_{}.json")
        result = report(self.out)
        self.assertEqual(len(result["hang"]["stacks"]), 2)
        self.assert_warns(result, "left out 4 others", "rank_0.json")

    def test_of_two_runs_the_newest_is_read(self):
        old = Job(data_parallel(), frozen={1: 10}).run().dumps()
        for entry in (entry for dump in old for entry in dump["entries"]):
            entry["time_created_ns"] -= 3600 * SECOND
            entry["time_discovered_completed_ns"] = None
        write(old, self.out / "tuesday")
        write(stuck(), self.out / "monday")
        self.assertEqual(culprits(self.out), [2])
        self.assertEqual(culprits(self.out / "tuesday"), [1])

    def test_pytorch_2_2_and_2_3(self):
        def entries(dump, **more):
            return [
                {
                    key: entry[key]
                    for key in ("pg_id", "profiling_name", "state", "retired", "frames")
                }
                | {"seq_id": entry["collective_seq_id"]}
                | {new: change(entry) for new, change in more.items()}
                for entry in dump["entries"]
            ]

        lists = [
            entries(d, time_created_us=lambda e: e["time_created_ns"] // 1000) for d in stuck()
        ]
        self.assertEqual(culprits(write(lists, self.folder / "a")), [2])
        dicts = [
            {
                "entries": entries(dump, time_created_ns=lambda e: e["time_created_ns"]),
                "version": "1.4",
                "pg_config": {0: [0, 1, 2, 3]},
            }
            for dump in stuck()
        ]
        self.assertEqual(culprits(write(dicts, self.folder / "b")), [2])

    def test_names_stay_text(self):
        dumps = stuck()
        for dump in dumps:
            dump["pg_config"]["0"]["desc"] = "\x1b[31m<script>alert(1)</script>"
            dump["entries"][-1]["frames"][1]["name"] = "\x1b]0;x\x07"
        write(dumps, self.out)
        self.assertNotIn("\x1b", ddptrace("report", "--all", self.out).stdout)
        self.assertNotIn("<script>alert", ddptrace("report", "--format", "html", self.out).stdout)

    def test_a_log_beside_the_dumps_is_read_if_it_shows_a_crash(self):
        log = write(stuck(), self.out) / "slurm-1.out"
        log.write_text(job_logs.Job().times_out((0, 1, 3)).text())
        result = report(self.out)
        self.assertEqual((result["hang"]["culprit_ranks"], result["crash"]), ([2], None))
        self.assert_warns(result, "--run: log")
        log.write_text(job_logs.Job().raises(2).times_out((0, 1, 3)).text())
        result = report(self.out)
        self.assertEqual((result["crash"]["rank"], result["crash"]["exception"]), (2, "ValueError"))
        self.assert_warns(result, "--run: flight")
        self.assertEqual(culprits("--run", "flight", self.out), [2])

    def test_a_tar_that_starts_with_a_log(self):
        (write(stuck(), self.out) / "a.log").write_text(job_logs.Job().times_out((0, 1, 3)).text())
        archive = self.folder / "both.tgz"
        with tarfile.open(archive, "w:gz", format=tarfile.USTAR_FORMAT) as tar:
            for path in sorted(self.out.iterdir()):
                tar.add(path, path.name)
        self.assertEqual(culprits(archive), [2])

    def test_merge_and_ops_say_what_reads_dumps(self):
        write(stuck(), self.out)
        for words in (["merge", "-o", self.folder / "a.json"], ["ops"]):
            self.assertIn("ddptrace report", ddptrace(*words, self.out, status=1).stderr)


class Times(Case):
    def timed(self, backend, late, seed=1):
        """60 steps of 20 ms of work, and `late` ms more on rank 1. Each clock is wrong."""
        chance = random.Random(seed)
        dumps = Job(data_parallel(steps=60)).run().dumps(backend=backend)
        now = dumps[0]["entries"][0]["time_created_ns"]
        for step in range(60):
            arrivals = [now + int((chance.gauss(20, 0.1) + late * (r == 1)) * MS) for r in range(4)]
            began, now = now, max(arrivals) + MS // 5
            for rank, dump in enumerate(dumps):
                entry, offset = dump["entries"][step], (0, -7, 30, 2)[rank] * MS
                if backend == "gloo":
                    entry["time_created_ns"] = arrivals[rank] + offset
                    entry["time_discovered_completed_ns"] = now + offset
                else:
                    # The hosts say nothing of who is late: it is a GPU.
                    entry["time_created_ns"] = began + 15 * MS + offset
                    entry["time_discovered_completed_ns"] = (
                        now + offset + chance.randrange(100 * MS)
                    )
                    entry["duration_ms"] = (now - arrivals[rank]) / MS
        return report(write(dumps, self.folder / f"{backend}{late}"))

    def test_a_slow_rank_is_named_with_its_gain(self):
        for backend in ("gloo", "nccl"):
            result = self.timed(backend, 10)
            self.assertEqual(named(result), [1])
            self.assertEqual([finding["kind"] for finding in result["findings"]], ["slow_rank"])
            self.assertAlmostEqual(result["findings"][0]["gain_ns_per_step"], 10 * MS, delta=MS)

    def test_a_healthy_job_has_no_finding(self):
        for backend in ("gloo", "nccl"):
            result = self.timed(backend, 0)
            self.assertEqual((named(result), result["findings"]), ([], []))

    def test_without_times_the_job_is_not_called_fine(self):
        write(Job(data_parallel()).run().dumps(), self.out)
        result = report(self.out)
        self.assertEqual(result["verdict"], "inconclusive")
        for key in ("compute_ns", "collective_ns", "wait_ns", "breakdown"):
            self.assertIsNone(result["ranks"][0][key], key)
        self.assertIn("TORCH_NCCL_ENABLE_TIMING=1", ddptrace("report", self.out).stdout)


class Damage(Case):
    def assert_left_out(self, data, cause):
        """The culprit's file is bad, so that it is only a lead."""
        (write(stuck(), self.out) / "nccl_trace_rank_2").write_bytes(data)
        result = report(self.out)
        self.assert_warns(result, "nccl_trace_rank_2", cause)
        hang = result["hang"]
        self.assertEqual((hang["culprit_ranks"], hang["suspect_ranks"]), ([], [2]))

    def test_a_cut_dump(self):
        for whole in (as_pickle(stuck()[2]), as_json(stuck()[2])):
            for length in (200, len(whole) // 2, len(whole) - 1):
                self.assert_left_out(whole[:length], "cut short")
        self.assert_left_out(as_pickle(stuck()[2])[:9], "cut short")
        self.assert_left_out(b"", "empty")

    def test_a_damaged_dump(self):
        whole = as_pickle(stuck()[2])
        self.assert_left_out(whole[:300] + bytes(200) + whole[500:], "damaged")
        self.assert_left_out(whole + whole, "a file of its own")
        self.assert_left_out(whole.replace(b"time_created_ns", b"time_crexted_ns"), "lack")

    def test_a_pickle_runs_nothing(self):
        mark = self.folder / "ran"

        class Trap:
            def __reduce__(self):
                return os.mkdir, (str(mark),)

        for protocol in (2, 4):
            dump = stuck()[2] | {"extra": Trap()}
            self.assert_left_out(pickle.dumps(dump, protocol), "names a class or calls")
        self.assertFalse(mark.exists())

    def test_a_pickle_that_shares_values_costs_no_more_than_its_size(self):
        dump = stuck()[2]
        entry = dump["entries"][0] | {"input_sizes": [[1] * 5000]}
        self.assert_left_out(as_pickle(dump | {"entries": [entry] * 50_000}), "repeats its values")
        dump["entries"].append(dump["entries"])
        self.assert_left_out(as_pickle(dump), "lack")

    def test_deep_nesting(self):
        self.assert_left_out(b'{"version":"2","pg_config":' + b"[" * 100_000, "damaged")

    def test_dumps_that_are_all_empty_say_what_to_set(self):
        write([{"version": "2.10", "pg_config": {}, "pg_status": {}, "entries": []}] * 2, self.out)
        self.assertIn("TORCH_FR_BUFFER_SIZE", ddptrace("report", self.out, status=1).stderr)
