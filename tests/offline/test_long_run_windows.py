"""A run that is analysed a window at a time gets the answer that it would get whole."""

import json
import random

from gpusim import Fault, Job, simulate
from gpusim.faults import scaled
from gpusim.programs import KERNEL
from harness import MS, SECOND, Case, column, ddptrace, named
from rank_files import BROADCAST, STEP, RankFile
from sweeps import for_each, in_batches
from trace_faults import KINDS as DAMAGES
from trace_faults import damage_file

IN_WINDOWS, WHOLE = {"DDPTRACE_WINDOW_KB": 64}, {"DDPTRACE_WINDOW_KB": 10**6}
TOTALS = ("wait_ns", "transfer_ns", "caused_wait_ns", "last_arrivals", "collectives", "compute_ns")


def record(steps, extra=lambda rank, step: 0, noise=0.002, marks=True, ranks=4, seed=1):
    """A step is 0.1 s of work and the extra, and an allreduce. The ranks' clocks differ."""
    rng, now = random.Random(seed), 0
    files = [RankFile(rank, ranks, clock=0.7 * rank) for rank in range(ranks)]
    for step in range(steps):
        ready = [now + 0.1 + extra(rank, step) + rng.gauss(0, noise) for rank in range(ranks)]
        end = max(ready) + 0.001
        for file, time in zip(files, ready):
            file.call(step, time, end)
            if marks:
                file.add(STEP, now, round(end * SECOND) - round(now * SECOND), step)
        now = end
    return files, now


class LongRun(Case):
    def write(self, *arguments, **options):
        files, end = record(*arguments, **options)
        for file in files:
            self.finish(file, end)

    def finish(self, file, end):
        file.records.sort(key=lambda record: record[1])
        file.end(end + 0.01, signal=0)
        file.write(self.out)

    def output(self, env, *arguments):
        return ddptrace(*arguments, self.out, env=env).stdout

    def both(self, *arguments):
        """Returns the report in windows, having set it beside the whole one."""
        self.whole, result = (
            json.loads(self.output(env, "report", "--format=json", *arguments))
            for env in (WHOLE, IN_WINDOWS)
        )
        self.assertEqual(self.whole["steps"]["windows"], 1)
        self.assertEqual(result["verdict"], self.whole["verdict"])
        self.assertEqual(named(result), named(self.whole))
        return result

    def same_first_finding(self, result, kind, ranks):
        ours, theirs = result["findings"][0], self.whole["findings"][0]
        self.assertGreater(result["steps"]["windows"], 3)
        self.assertEqual((ours["kind"], ours["ranks"]), (kind, ranks))
        self.assertEqual((theirs["kind"], theirs["ranks"]), (kind, ranks))
        self.assertEqual(ours["cause"], theirs["cause"])
        self.assertAlmostEqual(ours["gain_share"], theirs["gain_share"], delta=0.01)
        if result["steps"]["source"] != "none":
            self.assertLessEqual(ours["gain_low_ns"], theirs["gain_ns_per_step"])
            self.assertGreaterEqual(ours["gain_high_ns"], theirs["gain_ns_per_step"])
        return ours

    def same_totals(self, result):
        for key in ("collectives", "sends", "worst_collectives", "warnings"):
            self.assertEqual(result[key], self.whole[key], key)
        for key in TOTALS:
            self.assertEqual(column(result, key), column(self.whole, key), key)


class Totals(LongRun):
    @for_each({"marked": True, "inferred": False})
    def test_every_call_counts_once(self, marks):
        self.write(5000, lambda rank, step: 0.03 * (rank == 2), marks=marks)
        result = self.both()
        self.same_totals(result)
        self.same_first_finding(result, "slow_rank", [2])
        self.assertEqual(result["collectives"], {"matched": 5000, "unmatched": 0})
        (ours,), (theirs,) = result["traffic"], self.whole["traffic"]
        self.assertEqual(ours["skew_ns"]["max"], theirs["skew_ns"]["max"])
        self.assertAlmostEqual(ours["skew_ns"]["p95"], theirs["skew_ns"]["p95"], delta=MS / 2)

    def test_the_table_of_steps_has_every_step(self):
        self.write(600, lambda rank, step: 0.05 * (rank == 1 and step % 7 == 3))
        ours, theirs = (
            self.output(env, "report", "--format=csv", "--table=steps")
            for env in (IN_WINDOWS, WHOLE)
        )
        self.assertEqual(ours, theirs)

    def test_inferred_steps_follow_each_other_across_windows(self):
        self.write(5000, marks=False)
        table = self.output(IN_WINDOWS, "report", "--format=csv", "--table=steps")
        rows = [line.split(",") for line in table.splitlines() if line.startswith("0,")]
        self.assertGreater(len(rows), 4900)
        self.assertEqual([int(row[1]) for row in rows], list(range(1, len(rows) + 1)))
        for row, following in zip(rows, rows[1:]):
            self.assertEqual(int(row[4]) + int(row[5]), int(following[4]))
        chosen = self.output(
            IN_WINDOWS, "report", "--format=csv", "--table=steps", "--steps=900:1100"
        )
        starts = [line.split(",")[4] for line in chosen.splitlines() if line.startswith("0,")]
        self.assertEqual(starts, [row[4] for row in rows[899:1100]])

    def test_calls_that_never_repeat(self):
        rng, now = random.Random(2), 0
        files = [RankFile(rank, 3) for rank in range(3)]
        for sequence in range(6000):
            work, op = rng.uniform(0.001, 0.02), rng.choice([1, 2, 3, 4, 5])
            for file in files:
                file.call(
                    sequence, now + work * (1.5 if file.rank == 1 else 1), now + 1.6 * work, op=op
                )
            now += 1.6 * work
        for file in files:
            self.finish(file, now)
        result = self.both()
        self.assertEqual(result["steps"]["source"], "none")
        self.same_first_finding(result, "slow_rank", [1])
        self.assertEqual(result["collectives"], self.whole["collectives"])
        own = [report["stragglers"][0]["own_ns"] for report in (result, self.whole)]
        self.assertAlmostEqual(own[0] / own[1], 1, delta=0.1)

    def test_a_root_that_leaves_early(self):
        files, end = record(600)
        for file in files:
            file.group(1, "0-3", 4)
            for step in range(500):
                start = step / 10 + 0.01 + 0.05 * (file.rank > 0)
                file.call(step, start, start + 0.001, group=1, op=BROADCAST, flags=4, root=0)
            self.finish(file, end)
        self.assertEqual(self.both()["collectives"], {"matched": 1100, "unmatched": 0})

    @for_each(["--steps=200:420", "--steps=300:305", "--steps=300:300", "--last=20s"])
    def test_a_choice_of_steps(self, option):
        self.write(600, lambda rank, step: 0.03 * (rank == (1 if step < 150 else 3)))
        result = self.both(option)
        self.same_totals(result)
        self.assertEqual(result["steps"]["judged"], self.whole["steps"]["judged"])

    def test_steps_that_are_not_there(self):
        self.write(600)
        said = ddptrace("report", "--steps=700:710", self.out, env=IN_WINDOWS, status=1).stderr
        self.assertIn("have steps 0:599", said)

    def test_the_answer_needs_neither_threads_nor_a_disk(self):
        self.write(900, lambda rank, step: 0.03 * (rank == 2))
        usual = self.output(IN_WINDOWS, "report", "--format=html")
        self.assertEqual(self.output(IN_WINDOWS, "report", "--format=html", "--threads=1"), usual)
        without_disk = IN_WINDOWS | {"TMPDIR": self.out / "absent"}
        self.assertEqual(self.output(without_disk, "report", "--format=html"), usual)


class Findings(LongRun):
    @for_each(range(4))
    def test_many_windows_do_not_multiply_false_alarms(self, seed):
        rng = random.Random(seed)
        drift = [0.0] * 4

        def lasting_noise(rank, _):
            drift[rank] = 0.8 * drift[rank] + rng.gauss(0, 0.002)
            return drift[rank]

        self.write(3000, lasting_noise, seed=seed)
        result = self.both()
        self.assertEqual([f["ranks"] for f in result["findings"] if f["ranks"]], [])

    def test_a_rank_that_is_too_faint_for_one_window(self):
        self.write(3000, lambda rank, step: 0.008 * (rank == 3), noise=0.008)
        result = self.both()
        self.assertEqual(named(result), [3])
        gains = [report["stragglers"][0]["gain_ns_per_step"] for report in (result, self.whole)]
        self.assertAlmostEqual(*gains, delta=MS)

    def test_a_rank_that_turns_slow(self):
        self.write(2000, lambda rank, step: 0.04 * (rank == 1 and step >= 1234))
        result = self.both()
        onset = self.same_first_finding(result, "slow_rank", [1])["onset"]
        self.assertAlmostEqual(onset["step"], 1234, delta=result["steps"]["resolution"])
        self.assertEqual(result["stragglers"][0]["when"]["pattern"], "from")

    def test_pauses_that_are_further_apart_than_windows(self):
        self.write(3000, lambda rank, step: 2 * (rank == 0 and step % 200 == 150))
        result = self.both()
        self.assertEqual(self.same_first_finding(result, "stall", [0])["count"], 15)
        when = result["stragglers"][0]["when"]
        self.assertEqual((when["pattern"], when["every"], when["late_steps"]), ("every", 200, 15))
        gains = [report["what_if"]["throughput_gain"] for report in (result, self.whole)]
        self.assertAlmostEqual(*gains, delta=0.01)

    def test_one_long_pause(self):
        self.write(2000, lambda rank, step: 40 * (rank == 2 and step == 777))
        result = self.both()
        self.same_first_finding(result, "stall", [2])
        self.assertEqual(result["stall"], self.whole["stall"])

    def test_a_pause_that_is_little_in_the_run_is_no_stall(self):
        self.write(3000, lambda rank, step: 1.5 * (rank == 2 and step == 777), noise=0.0005)
        result = self.both()
        self.assertEqual((result["stall"], result["findings"]), (None, []))

    def test_rare_pauses_by_turns_are_nobodys_fault(self):
        self.write(3000, lambda rank, step: 1.5 * (step % 100 == 50 and step // 100 % 4 == rank))
        result = self.both()
        self.assertEqual([(f["kind"], f["ranks"]) for f in result["findings"]], [("jitter", [])])
        self.assertAlmostEqual(result["findings"][0]["gain_share"], 1.5 / 11.8, delta=0.03)

    def test_a_job_that_gets_slower(self):
        self.write(2000, lambda rank, step: 0.03 * (step >= 1111))
        result = self.both()
        onset = self.same_first_finding(result, "slowdown", [])["onset"]
        self.assertAlmostEqual(onset["step"], 1111, delta=result["steps"]["resolution"])

    @for_each(
        {
            "short": lambda step: 3 * (step % 250 == 99),
            "long": lambda step: 0.1 * (700 <= step < 1000),
        }
    )
    def test_all_ranks_stall(self, extra):
        self.write(2000, lambda rank, step: extra(step))
        self.same_first_finding(self.both(), "stall", [])

    def test_a_file_that_ends_halfway(self):
        files, end = record(1000, noise=0.0005)
        del files[2].records[len(files[2].records) // 2 :]
        for file in files:
            if file.rank != 2:
                file.end(end, signal=0)
            file.write(self.out)
        result = self.both()
        self.assertEqual(result["collectives"], self.whole["collectives"])

    def test_a_warning_of_many_windows_is_given_once(self):
        files, end = record(1000)
        for file in files:
            file.group(1, "0-3", 4)
            for sequence in range(8):
                start = 10 * sequence + 5.03 + 0.02 * (file.rank == 3)
                file.call(sequence, start, start + 0.001, group=1)
            self.finish(file, end)
        (warning,) = (text for text in self.both()["warnings"] if "reconciled" in text)
        self.assertRegex(warning, "Left out 1 collective .* the others have 7 more like it")


class OddRecords(LongRun):
    COMMANDS = (
        ["report", "--format=html"],
        ["report", "--format=csv", "--table=steps", "--last=3s"],
        ["report", "--steps=20:50"],
        ["merge", "-o", "-", "--worst"],
    )

    @for_each(in_batches(range(12), 6))
    def test_no_time_or_number_breaks_a_command(self, seeds):
        for seed in seeds:
            rng = random.Random(seed)
            files, end = record(rng.choice([80, 200]), lambda rank, step: 0.03 * rank, ranks=3)
            for file in files:
                file.end(end, signal=rng.choice([0, 15]))
                for _ in range(rng.choice([0, 1, 8])):
                    self.spoil(rng, file.records)
                file.write(self.out)
            for command in self.COMMANDS:
                done = ddptrace(*command, self.out, env={"DDPTRACE_WINDOW_KB": 8}, status=None)
                self.assertIn(done.returncode, (0, 1), (seed, command, done.stderr))
                self.assertNotIn("runtime error", done.stderr, (seed, command))

    def spoil(self, rng, records):
        at = rng.randrange(2, len(records))
        kind, time, fields, text = records[at]
        change = rng.choice([1, -1]) * rng.choice([1, 10**8, 10**10, 10**15, 10**18])
        if rng.random() < 0.2:
            del records[at : at + rng.choice([1, 30, 300])]
        elif rng.random() < 0.5:
            records[at] = kind, time + change, fields, text
        else:
            place = rng.randrange(len(fields))
            records[at] = kind, time, [*fields[:place], change, *fields[place + 1 :]], text


class TheEnd(LongRun):
    def stop(self, files, end, waited):
        for file in files:
            if file.rank != 1:
                file.call(10**4, end + 0.1)
            file.end(end + waited)
            file.write(self.out)

    def test_a_hang(self):
        self.stop(*record(1000), waited=100)
        result = self.both()
        self.assertEqual(result["hang"]["culprit_ranks"], [1])
        self.assertEqual(result["hang"], self.whole["hang"])
        self.assertEqual(self.both("--steps=100:300")["hang"], self.whole["hang"])

    def test_a_wait_that_the_job_has_come_through_before_is_no_hang(self):
        self.stop(
            *record(1000, lambda rank, step: 90 * (rank == 1 and step in (700, 800, 900))), 70
        )
        self.assertNotEqual(self.both()["verdict"], "hang")


class Views(LongRun):
    @for_each(["", "--steps=200:420", "--last=20s", "--worst"])
    def test_the_timeline_is_the_same(self, option):
        self.write(600, lambda rank, step: 0.03 * (rank == 2) * (1 + (step == 333)))
        ours, theirs = (
            self.output(env, "merge", "-o", "-", *option.split()) for env in (IN_WINDOWS, WHOLE)
        )
        self.assertGreater(ours.count('"wait"'), 2)
        self.assertEqual(ours, theirs)

    def test_the_page_has_the_same_strips(self):
        self.write(90, lambda rank, step: 0.03 * (rank == 2), ranks=16)
        ours, theirs = (self.output(env, "report", "--format=html") for env in (IN_WINDOWS, WHOLE))
        self.assertRegex(ours, r'"windows":\s*[2-9]')
        for key in ("columns", "strips", "lateness_ns"):
            self.assertEqual(self.field(ours, key), self.field(theirs, key), key)

    def field(self, page, key):
        rest = page.split(f'"{key}":', 1)[1].lstrip()
        return json.JSONDecoder().raw_decode(rest)[0]


class ProfilerTraces(LongRun):
    JOBS = {
        "ddp": Job(steps=60, layers=3, faults=[Fault(2, "input")], clock_offset_s=2),
        "ahead": Job(
            steps=60, layers=3, sync=0, host_share=0.1, queue_steps=5, faults=[Fault(1, "compute")]
        ),
        "pipeline": Job("pipeline", steps=48, layers=2, faults=[Fault(3, "compute")]),
        "old": Job(steps=60, layers=3, era="old", faults=[Fault(0, "compute")], clock_offset_s=0.3),
    }

    @for_each(JOBS)
    def test_the_same_rank_and_cause(self, job):
        simulate(job).write(self.out)
        result = self.both()
        first = self.whole["findings"][0]
        self.same_first_finding(result, first["kind"], first["ranks"])
        self.assertEqual(named(result), [job.faults[0].rank])
        self.assertEqual(result["stragglers"][0]["cause"], job.faults[0].cause)
        for key in ("collectives", "sends"):
            self.assertEqual(result[key], self.whole[key])
        self.assertEqual(result["steps"]["judged"], self.whole["steps"]["judged"])

    @for_each({"kernels": ["gpu_ns"], "hosts": ["gap_ns", "host_ns", "launch_ns"]})
    def test_a_slowdown_is_explained_by_steps_from_both_sides(self, times):
        def edit(ops, rank, step):
            return [scaled(op, 4, times) if step >= 35 and op.kind == KERNEL else op for op in ops]

        simulate(Job(steps=70, layers=3, edit=edit)).write(self.out)
        result = self.both()
        first = self.whole["findings"][0]
        ours = self.same_first_finding(result, "slowdown", [])
        self.assertEqual(ours["onset"]["step"], first["onset"]["step"])
        self.assertEqual(
            [e["name"] for e in ours["evidence"]], [e["name"] for e in first["evidence"]]
        )

    def test_a_slow_group(self):
        job = Job(
            "tp",
            ranks=8,
            steps=44,
            layers=2,
            tensor_parallel=2,
            link=lambda members, _: 8 if list(members) == [4, 5] else 1,
        )
        simulate(job).write(self.out)
        result = self.both()
        self.same_first_finding(result, "slow_link", [4, 5])
        self.assertEqual([group["ranks"] for group in result["slow_groups"]], [[4, 5]])

    def test_a_rank_in_many_files(self):
        simulate(self.JOBS["ddp"]).write(self.out)
        for path in list(self.out.iterdir()):
            trace = json.loads(path.read_text())
            events = trace["traceEvents"]
            starts = sorted(
                e["ts"]
                for e in events
                if e["name"].startswith("ProfilerStep") and e["cat"] == "user_annotation"
            )
            for part in range(0, 60, 10):
                span = starts[part], starts[part + 8]
                own = [e for e in events if e["ph"] == "M" or span[0] <= e["ts"] < span[1]]
                # So that each file numbers its names differently.
                random.Random(part).shuffle(own)
                path.with_suffix(f".{part}.json").write_text(
                    json.dumps(trace | {"traceEvents": own})
                )
            path.unlink()
        result = self.both()
        self.assertGreater(result["steps"]["windows"], 2)
        self.assertEqual(result["collectives"], self.whole["collectives"])
        ours, theirs = (report["stragglers"][0]["evidence"][0] for report in (result, self.whole))
        self.assertEqual(ours["name"], theirs["name"])

    @for_each(DAMAGES)
    def test_damage_blames_no_other_rank(self, kind):
        simulate(Job(steps=44, layers=1, ranks=3, faults=[Fault(2, "input")])).write(self.out)
        damage_file(min(self.out.iterdir()), kind, random.Random(1))
        result = json.loads(self.output(IN_WINDOWS, "report", "--format=json"))
        self.assertIn(
            (result["verdict"], named(result)), [("straggler", [2]), ("inconclusive", [])]
        )
        self.output(IN_WINDOWS, "report", "--format=html")

    def test_compare(self):
        before = self.out / "before"
        simulate(Job(steps=50, layers=3)).write(before)
        simulate(Job(steps=50, layers=3, compute_ms=60)).write(self.out / "after")
        ours, theirs = (
            ddptrace("compare", before, self.out / "after", env=env).stdout
            for env in (IN_WINDOWS, WHOLE)
        )
        self.assertEqual(ours.splitlines()[0], theirs.splitlines()[0])
        self.assertEqual(len(ours.splitlines()), len(theirs.splitlines()))
