"""Traces as PyTorch, other tools and failing disks leave them."""

import gzip
import json
import os
import random
import shutil
import signal
import tarfile

from gpusim import Fault, Job, plain_job, simulate, slow
from harness import DDPTRACE, MS, Case, column, ddptrace, events_by_rank, finish, named, report

LABEL = b"a label"


class Damaged(Case):
    """Rank 2 is late, and each file has one slice with a label."""

    def setUp(self):
        super().setUp()
        simulate(plain_job(delay=slow(2))).write(self.out)
        self.path = self.out / "rank2.json"
        for path in self.out.iterdir():
            trace = json.loads(path.read_text())
            # Only what a bare array of slices can say as well.
            info = {key: trace["distributedInfo"][key] for key in ("backend", "rank", "world_size")}
            slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
            slices.sort(key=lambda event: (event["ts"], -event["dur"]))
            trace = {"distributedInfo": info, "traceEvents": slices}
            label = {"cat": "user_annotation", "name": LABEL.decode(), "pid": 9, "args": {"x": 1.5}}
            trace["traceEvents"].insert(9, trace["traceEvents"][9] | label)
            path.write_text(json.dumps(trace))
        self.original = self.path.read_bytes()
        self.trace = json.loads(self.original)
        self.clean = report(self.out)

    def same_as_clean(self, data=None):
        """Returns the warnings."""
        if data is not None:
            self.path.write_bytes(data.encode() if isinstance(data, str) else data)
        result = report(self.out)
        self.assertEqual(result | {"warnings": []}, self.clean)
        return "\n".join(result["warnings"])

    def merged_label(self):
        (event,) = [e for e in events_by_rank(self.merge(self.out))[2] if "x" in e.get("args", {})]
        return event


class AsPyTorchWritesThem(Damaged):
    def test_anything_in_a_label(self):
        for label in (
            *(
                b'say "hi"',
                b'"',
                b'""',
                b'x["key"]',
                b'a": b',
                b'a", "b',
                b'a", 1',
                b'x"}',
            ),
            *(b'{"a": 1, "b": "x", "c": [2]}', b"dir\\", b"C:\\dir\\user", b"two\nlines\r"),
            *(b"\x01\x1b[31m\x00", b"caf\xe9 \xff"),
        ):
            with self.subTest(label):
                warnings = self.same_as_clean(self.original.replace(LABEL, label))
                self.assertRegex(warnings, r"^\S*rank2.json: repaired 1 place[^\n]*$")
                self.assertEqual(self.merged_label()["name"], label.decode(errors="replace"))

    def test_numbers_that_are_none_and_commas_too_many(self):
        for old, new, value in (
            *(
                (b'"x": 1.5', b'"x": ' + word, word.decode())
                for word in (b"nan", b"-inf", b"Infinity")
            ),
            (b'"x": 1.5', b'"x": [7, ], ', [7]),
            (b"}]}", b"},],}", 1.5),
        ):
            self.assertIn(
                "rank2.json: repaired", self.same_as_clean(self.original.replace(old, new))
            )
            self.assertEqual(self.merged_label()["args"]["x"], value)

    def test_a_slice_outlives_its_broken_arguments(self):
        for arguments in (b'"x": "a": [{"b": 1}, {"c": 2}]', b'"x": ' + b"[" * 999 + b"]" * 999):
            warnings = self.same_as_clean(self.original.replace(b'"x": 1.5', arguments))
            self.assertIn("rank2.json: left out the arguments of 1 event", warnings)


class AsOtherToolsLeaveThem(Damaged):
    def test_any_layout(self):
        backwards = [dict(reversed(event.items())) for event in self.trace["traceEvents"]]
        for layout in ({"separators": ",:"}, {"indent": "\t", "sort_keys": True}, {"indent": 0}):
            text = json.dumps(
                {"traceEvents": backwards, "distributedInfo": self.trace["distributedInfo"]},
                **layout,
            )
            self.assertEqual(self.same_as_clean(text), "")

    def test_a_bare_array(self):
        text = json.dumps(self.trace["traceEvents"])
        self.assertRegex(self.same_as_clean(text), r"^\S+: the trace names no rank; took 2[^\n]*$")
        for open_ended in (text[:-1], text[:-1] + ",\n"):
            self.assertIn("rank2.json: the list of events has no", self.same_as_clean(open_ended))

    def test_begin_and_end_pairs(self):
        for ends_are_named, in_order in ((True, True), (False, True), (False, False)):
            pairs = []
            for event in self.trace["traceEvents"]:
                begin = {key: event[key] for key in event if key not in ("dur", "args")}
                end = begin | {"ph": "E", "ts": round(event["ts"] + event["dur"], 3), "args": {}}
                begin |= {"ph": "B", "args": {}}
                (begin if in_order else end)["args"] = event["args"]
                pairs += [begin, end if ends_are_named else {k: end[k] for k in end if k != "name"}]
            pairs.sort(key=lambda event: event["ts"] * in_order)
            self.assertEqual(
                self.same_as_clean(json.dumps(self.trace | {"traceEvents": pairs})), ""
            )
            label = self.merged_label()
            self.assertEqual((label["ph"], label["name"]), ("X", "a label"))
        self.path.write_text(json.dumps(self.trace | {"traceEvents": pairs[1:-1]}))
        self.assert_warns(report(self.out), "rank2.json", "no partner for 2 begin or end")

    def test_a_folder_as_it_is(self):
        names = ["node 1/трасса.JSON", "node 1/deep/b.trace", "节点2/c", "节点2/d.json.1"]
        for rank, name in enumerate(names):
            data = (self.out / f"rank{rank}.json").read_bytes()
            (self.out / f"rank{rank}.json").unlink()
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (self.out / name).write_bytes(gzip.compress(data) if rank % 2 else data)
        (self.out / "train.log").write_text('{"loss": 1}\n')
        (self.out / "model.pt").write_bytes(bytes(range(256)))
        (self.out / "loop").symlink_to(self.out)
        os.mkfifo(self.out / "pipe.json")
        self.assertEqual(self.same_as_clean(), "")

        (self.out / "config.json").write_text('{"layers": [{"a": 1}, {"a": 2}]}')
        (self.out / "train.log.gz").write_bytes(gzip.compress(b"loss 1\n"))
        with tarfile.open(self.out / "old.tar.gz", "w:gz") as archive:
            archive.add(self.out / names[0])
        for _ in range(2):
            ddptrace("merge", self.out, "-o", self.out / "merged.json.gz")
        self.assertRegex(
            self.same_as_clean(),
            r"no trace: .*config.json.\n.*old.tar.gz/.*трасса.JSON .a copy of.*\n"
            r".*merged.json.gz: this is the output of ddptrace merge",
        )
        ddptrace("merge", self.out, "-o", self.folder / "a.pftrace")
        self.assertIn("Perfetto", ddptrace("report", self.folder / "a.pftrace", status=1).stderr)

    def test_ranks_from_names(self):
        events = [
            json.loads(path.read_text())["traceEvents"] for path in sorted(self.out.iterdir())
        ]
        for form in (
            "job7_RANK-{}.json",
            "rank_{}/trace.json",
            "trace_{}.json",
            "lora_rank8/trace_{}.json",
            "rank{}_local_rank0.json",
            "worker{}.1623143089.pt.trace.json",
        ):
            shutil.rmtree(self.out)
            for rank, own in enumerate(events):
                (self.out / form.format(rank)).parent.mkdir(parents=True, exist_ok=True)
                (self.out / form.format(rank)).write_text(json.dumps({"traceEvents": own}))
            self.assertEqual(self.same_as_clean().count("from the file's name"), 4)

    def test_numbered_windows_are_not_taken_for_ranks(self):
        shutil.rmtree(self.out)
        self.out.mkdir()
        for number, part in enumerate((slice(1, 50), slice(150, 200))):
            (self.out / f"trace_{number}.json").write_text(
                json.dumps(self.trace["traceEvents"][part])
            )
        self.assertIn("names no rank", ddptrace("report", self.out, status=1).stderr)

    def test_another_run_is_no_window_of_this_one(self):
        def write_later(process_shift, step_shift):
            trace = json.loads(self.original)
            for event in trace["traceEvents"]:
                event["ts"] += 60e6
                event["pid"] += process_shift
                if event["name"].startswith("ProfilerStep#"):
                    event["name"] = f"ProfilerStep#{int(event['name'][13:]) + step_shift}"
            (self.out / "later.json").write_text(json.dumps(trace))

        for process_shift in (0, 1):
            write_later(process_shift, 0)
            result = report(self.out)
            self.assertEqual(column(result, "rank"), [2])
            self.assert_warns(result, "newest run, profiler.2", "--run: profiler.1 (4 ranks")
            self.assertEqual(named(report(self.out, "--run", "profiler.1")), [2])
        write_later(1, 100)
        self.assert_warns(report(self.out), "later.json", "windows of one run", "another process")

    def test_a_stranger_with_no_rank_is_left_out(self):
        (self.out / "other.json").write_text(json.dumps(self.trace["traceEvents"][:5]))
        self.assertIn("other.json: left out", self.same_as_clean())


class Salvage(Damaged):
    def events_read(self, data):
        self.path.write_bytes(data)
        result = report(self.path)
        self.assert_warns(result, "rank2.json")
        self.merge(self.out)
        return column(result, "events")[0]

    def test_a_cut_file_gives_every_whole_event(self):
        for length in random.Random(1).sample(range(400, len(self.original) - 2), 12):
            whole = self.original[:length].count(b"}}")
            self.assertEqual(self.events_read(self.original[:length]), whole)
        packed = gzip.compress(self.original)
        self.assertGreater(self.events_read(packed[: len(packed) // 2]), 50)

    def check_hole(self, start, end):
        data = self.original[:start] + bytes(end - start) + self.original[end:]
        intact = len(self.trace["traceEvents"]) - self.original[start:end].count(b'"ts"')
        self.assertAlmostEqual(self.events_read(data), intact - 1, delta=1)

    def test_a_hole_costs_only_the_events_that_it_touches(self):
        for start in (0, *random.Random(2).sample(range(len(self.original) - 2000), 12)):
            self.check_hole(start, start + 1000)
        self.check_hole(30, self.original.index(b'"name"', 1030))

    def test_so_does_one_from_the_header_into_an_events_arguments(self):
        inside = self.original.index(b'"stream"', 1030)
        for start in (5, 20, 30):
            for end in range(inside - 3, inside + 12):
                self.check_hole(start, end)

    def test_the_first_event_after_long_damage_is_found(self):
        total = column(report(self.path), "events")[0]
        # With "ph" not in first place, only the bytes before an event show that it is one.
        events = [json.dumps(event, sort_keys=True) for event in self.trace["traceEvents"]]
        for length in (*range(4090, 4102), 300_000):
            for gap in ("", " " * 5000):
                damaged = [*events[:20], "?" * length + "}" + gap, *events[20:]]
                self.path.write_text('{"traceEvents": [' + ",".join(damaged) + "]}")
                self.assertEqual(column(report(self.path), "events")[0], total, (length, len(gap)))

    def test_reading_goes_on_after_a_corrupt_gzip_member(self):
        third = len(self.original) // 3
        members = [
            gzip.compress(self.original[at : at + third + 1])
            for at in range(0, 3 * third, third + 1)
        ]
        members[1] = members[1][:10] + b"\xff" * 50
        read = self.events_read(b"".join(members))
        self.assertAlmostEqual(read / len(self.trace["traceEvents"]), 2 / 3, delta=0.03)

    def test_a_few_absurd_times_change_no_verdict(self):
        kernel = next(e for e in self.trace["traceEvents"] if "gemm" in e["name"])
        for wrong in (
            {"ts": 0},
            {"ts": 0, "dur": 6e9},
            {"dur": -5},
            {"dur": 1e12},
            {"dur": 1e30},
            {"ts": 1},
            {"ts": 1e15},
        ):
            events = [*self.trace["traceEvents"], kernel | wrong]
            self.path.write_text(json.dumps(self.trace | {"traceEvents": events}))
            result = report(self.out)
            self.assert_warns(result, "rank2.json", "impossible time or duration, in 1 event")
            for key in ("stragglers", "what_if"):
                self.assertEqual(result[key], self.clean[key], wrong)
            merged = events_by_rank(self.merge(self.out))[2]
            self.assertLess(max(e["ts"] + e.get("dur", 0) for e in merged), 10**6)

    def test_a_rank_is_not_named_for_the_kernels_that_it_lost(self):
        simulate(Job()).write(self.out)
        trace = json.loads(self.path.read_text())
        for event in [e for e in trace["traceEvents"] if e.get("cat") == "kernel"][::4]:
            event["ts"] = 0
        self.path.write_text(json.dumps(trace))
        self.assertIn("Inconclusive: the files lack too much", ddptrace("report", self.out).stdout)

    def test_a_long_last_step_of_one_rank_hides_no_straggler(self):
        path = self.out / "rank0.json"
        trace = json.loads(path.read_text())
        last = [event for event in trace["traceEvents"] if "ProfilerStep" in event["name"]][-1]
        last["dur"] += 600e6
        trace["traceEvents"].append({"ph": "i", "name": "end", "ts": last["ts"] + last["dur"]})
        path.write_text(json.dumps(trace))
        result = report(self.out)
        self.assert_warns(result, "rank0.json", "step 14", "nobody waits")
        self.assertEqual(named(result), [2])
        self.assertLess(result["what_if"]["step_ns"], 70 * MS)

    def test_a_clock_that_is_stepped_on_all_ranks_changes_no_figure(self):
        steps = [event for event in self.trace["traceEvents"] if "ProfilerStep" in event["name"]]
        moment = steps[6]["ts"] + 100
        for path in self.out.iterdir():
            trace = json.loads(path.read_text())
            for event in trace["traceEvents"]:
                if event["ts"] + event["dur"] >= moment:
                    event["ts" if event["ts"] >= moment else "dur"] += 30e6
            path.write_text(json.dumps(trace))
        result = report(self.out)
        self.assert_warns(result, "a clock was stepped", "not judged")
        self.assertEqual(named(result), [2])
        for key in ("step_ns", "step_without_stragglers_ns"):
            self.assertAlmostEqual(result["what_if"][key], self.clean["what_if"][key], delta=MS)


class NothingIsDestroyed(Damaged):
    def test_a_wildcard_after_the_output_flag(self):
        for text in (self.original.decode(), json.dumps(self.trace["traceEvents"])):
            paths = sorted(self.out.iterdir())
            paths[0].write_text(text)
            for command in ("merge", "report", "ops"):
                result = ddptrace(command, "-o", *paths, status=1)
                self.assertIn("rank0.json holds a job's own trace", result.stderr)
                self.assertEqual(paths[0].read_text(), text)

    def test_not_even_an_input_that_goes_unused(self):
        (self.folder / "broken.json").write_text("broken")
        (self.out / "stray.json").write_text(json.dumps(self.trace["traceEvents"][:5]))
        (self.folder / "link.json").symlink_to(self.path)
        for command in ("merge", "report", "ops"):
            for target in (
                self.folder / "broken.json",
                self.out / "stray.json",
                self.folder / "link.json",
            ):
                before = target.read_bytes()
                result = ddptrace(
                    command, self.out, self.folder / "broken.json", "-o", target, status=1
                )
                self.assertIn("is an input", result.stderr)
                self.assertEqual(target.read_bytes(), before)

    def test_a_full_disk_is_a_failure(self):
        for command in (
            ["report"],
            ["ops"],
            ["merge", "-o", "-"],
            ["compare", self.out],
            ["report", "--help"],
        ):
            with open("/dev/full", "w") as full:
                result = ddptrace(*command, self.out, stdout=full, status=1)
            self.assertIn("No space left", result.stderr)

    def test_an_interrupt_leaves_the_old_file(self):
        target = self.folder / "merged.json"
        self.path.write_text(
            json.dumps(self.trace | {"traceEvents": self.trace["traceEvents"] * 170})
        )
        interrupted = 0
        while interrupted < 3:  # one that is done before the signal comes does not count
            interrupt = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)[interrupted]
            target.write_text("old")
            process = self.background(
                DDPTRACE,
                "merge",
                self.out,
                "-o",
                target,
                preexec_fn=lambda s=interrupt: signal.signal(s, signal.SIG_DFL),
            )
            while process.poll() is None and not list(self.folder.glob("*.part")):
                pass
            process.send_signal(interrupt)
            status = finish(process, None).returncode
            self.assertEqual(list(self.folder.glob("*.part")), [])
            if target.read_text() == "old":
                self.assertEqual(status, -interrupt)
                interrupted += 1
            else:
                json.loads(target.read_text())

    def test_a_replaced_file_keeps_its_permissions(self):
        target = self.folder / "report.txt"
        target.touch(0o600)
        ddptrace("report", self.out, "-o", target)
        self.assertEqual(target.stat().st_mode & 0o777, 0o600)

    def test_no_name_reaches_the_terminal_as_an_escape_sequence(self):
        evil = "\x1b]0;x\x07\x9b31m"
        simulate(Job(faults=[Fault(2, "compute", 0.5)])).write(self.out)
        for path in sorted(self.out.iterdir()):
            text = path.read_text()
            for name in ("sgemm", "node", "aten::"):
                text = text.replace(name, name + json.dumps(evil)[1:-1] + evil)
            path.write_text(text.replace('Name":"', 'Name":"' + evil))
            path.rename(path.with_name(evil + path.name))
        for command in (
            *(
                ["report", "--all"],
                ["report", "--format=csv"],
                ["report", "--format=json"],
                ["compare", self.out],
            ),
            *(["report", "--format=csv", "--table=collectives"], ["report", "--format=html"]),
            *(["ops"], ["ops", "--format=csv"], ["ops", "--diff", self.out]),
        ):
            result = ddptrace(*command, self.out)
            self.assertNotRegex(result.stdout + result.stderr, "[\x00-\x08\x0b-\x1f\x7f-\x9f]")
        self.assertIn(
            "sgemm?]0;x?",
            ddptrace("report", self.out).stdout.replace("\\u001b", "?").replace("\\u0007", "?"),
        )
