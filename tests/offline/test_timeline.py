"""What merge adds to a timeline, how it is cut down, and what Perfetto makes of it."""

import json
import shlex
from collections import Counter

import pytest

from gpusim import Fault, Job, plain_job, simulate, slow
from harness import (
    MS,
    ROOT,
    TRACES,
    Case,
    ddptrace,
    events_by_rank,
    load_trace,
    report,
)
from perfetto_engine import PerfettoCase, of
from sweeps import for_each

SHARED_JOBS = sorted(path.name for path in TRACES.glob("*") if path.name != "single")


def slices(*times, tid=1):
    return [
        {"ph": "X", "cat": "c", "name": f"{a}-{b}", "pid": 1, "tid": tid, "ts": a, "dur": b - a}
        for a, b in times
    ]


def flow(phase, tid, ts, number=1):
    point = {"ph": phase, "cat": "c", "name": "f", "id": number, "pid": 1, "tid": tid, "ts": ts}
    return point | ({"bp": "e"} if phase == "f" else {})


TANGLE = [
    *slices((10, 20), (10, 90), (50, 120), (60, 70), (80, 130)),
    *slices((5, 8), tid=2),
    flow("s", 2, 6),
    flow("f", 1, 50),
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "stream"}},
]


class Timeline(Case):
    def test_waits_transfers_arrows_and_lateness(self):
        simulate(plain_job(ranks=12, delay=slow(7, by=9 * MS))).write(self.out)
        ranks, result = events_by_rank(self.merge(self.out)), report(self.out)
        for rank in result["ranks"]:
            for part in ("wait", "transfer"):
                total = sum(e["dur"] for e in of(ranks[rank["rank"]], f"ddptrace.{part}"))
                self.assertAlmostEqual(int(total * 1000), rank[f"{part}_ns"], delta=40)
        arrows = [
            (e["ph"], e["id"], rank) for rank in ranks for e in of(ranks[rank], "ddptrace.arrow")
        ]
        tails, heads = ({id_: rank for ph, id_, rank in arrows if ph == end} for end in "sf")
        self.assertEqual((set(tails.values()), set(tails), len(tails)), ({7}, set(heads), 40 * 8))
        for rank, low, high in ((7, 7, 11), (3, 0, 2)):
            values = [e["args"]["ms"] for e in of(ranks[rank], "ddptrace.lateness")]
            self.assertEqual((len(values), values[-1]), (11, 0))
            self.assertTrue(all(low <= value <= high for value in values[:-1]), values)

    def test_slices_that_overlap_in_part_get_tracks_of_their_own(self):
        (self.folder / "rank0.json").write_text(json.dumps(TANGLE))
        events = self.merge(self.folder / "rank0.json")["traceEvents"]
        tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        placed = [(e["name"], tracks[e["tid"]]) for e in events if e["ph"] in "Xf"]
        self.assertEqual(
            placed,
            [
                ("10-90", "stream"),
                ("50-120", "stream (overlap 1)"),
                ("60-70", "stream"),
                ("80-130", "stream (overlap 2)"),
                ("5-8", "thread 2"),
                ("f", "stream (overlap 1)"),
                ("10-20", "stream"),
            ],
        )

    def simulate(self, **settings):
        faults = [Fault(9, "input", 0.3), Fault(9, "host", 1, "gc", [6])]
        simulation = simulate(Job(ranks=16, faults=faults, **settings))
        simulation.write(self.out)
        return simulation.first_step_number

    def test_detail(self):
        self.simulate()

        def kinds(level):
            events = events_by_rank(self.merge(self.out, "--detail", level, "--ranks", 2))[2]
            return Counter(e["cat"] for e in events if not e["cat"].startswith("ddptrace"))

        everything = kinds("all")
        self.assertEqual(kinds("collectives"), {"kernel": 30, "user_annotation": 10})
        on_gpu = {kind: everything[kind] for kind in ("kernel", "gpu_memcpy")}
        self.assertEqual(kinds("gpu"), on_gpu | {"user_annotation": 10})
        ddptrace("merge", self.out, "-o", "-", "--detail", "most", status=2)

    def test_the_worst_step_with_the_culprit_and_a_few_peers(self):
        for marks in (True, False):
            first = self.simulate(step_marks=marks)
            result = ddptrace("merge", self.out, "--worst", "-o", "-")
            ranks = events_by_rank(json.loads(result.stdout))
            self.assertIn(f"rank 9 is latest in step {first + 6 if marks else ''}", result.stderr)
            self.assertEqual((9 in ranks, len(ranks)), (True, 5))
            self.assertIn("Python GC", [event["name"] for event in ranks[9]])
            self.assertEqual(len(of(ranks[9], "ddptrace.lateness")), 2)
        self.assertIn(
            "--worst",
            ddptrace("merge", self.out / "rank1.json", "--worst", "-o", "-", status=1).stderr,
        )

    @pytest.mark.slow
    def test_a_file_too_large_comes_with_a_command_that_fits(self):
        for steps in (12, 60):
            self.simulate(steps=steps)
            warning = ddptrace(
                "merge", self.out, "-o", self.folder / "a.json", "--size-limit", 1
            ).stderr
            self.assertEqual(warning.count("too large for a browser"), 1)
            words = shlex.split(warning.split("fits: ddptrace ")[1])
            self.assertEqual(ddptrace(*words, "--size-limit", 1, cwd=self.folder).stderr, "")
            self.assertIn((self.folder / "part.pftrace").stat().st_size, range(200_000, 10**6))


class InPerfetto(PerfettoCase):
    @for_each(SHARED_JOBS)
    def test_the_shared_jobs(self, name):
        job = TRACES / name
        inputs = [e for path in job.iterdir() for e in load_trace(path)["traceEvents"]]
        self.assertGreater(self.check(job, inputs), 0)
        self.assertGreater(self.distinct_names["pftrace"], 50)
        sizes = [(self.folder / f"merged.{kind}").stat().st_size for kind in ("json", "pftrace")]
        self.assertLess(3 * sizes[1], sizes[0])

    def test_a_recorded_gpu_run(self):
        self.assertGreater(self.check(ROOT / "tests/data/format-1-gpu"), 0)

    def test_tangled_slices_and_every_kind_of_value(self):
        args = {"n": -3, "x": 0.5, "s": 'a"\u00e9', "yes": True, "list": [1, [2]], "big": 2**63 + 1}
        others = [
            {"ph": ph, "cat": "c", "name": "other", "id": 4, "pid": 1, "tid": 3, "ts": 200 + at}
            for at, ph in enumerate("BEbe")
        ]
        source = self.folder / "rank0.json"
        source.write_text(json.dumps([*TANGLE, slices((1, 2))[0] | {"args": args}, *others]))
        for suffix in ("json", "pftrace"):
            times, heads, values = self.load(
                source,
                suffix,
                "select name, ts / 1000 + 1, dur / 1000 from slice order by ts, depth",
                "select name from flow join slice on slice.id = slice_in",
                "select key, display_value from args where key like 'debug.%' order by key",
            )
            spans = [
                name if name == "other" else f"{ts}-{int(ts) + int(dur)}" for name, ts, dur in times
            ]
            self.assertEqual(
                spans,
                ["1-2", "5-8", "10-90", "10-20", "50-120", "60-70", "80-130", "other", "other"],
            )
            self.assertEqual(heads, [["50-120"]])
        self.assertEqual(
            [value for _, value in values],
            [str(2**63 + 1), "[1, [2]]", "-3", 'a"\u00e9', "0.5", "true"],
        )
