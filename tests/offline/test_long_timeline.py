"""merge holds no rank and no run in memory, and writes the same as if it did."""

import json
import random
from collections import defaultdict

import pytest

from harness import Case, ddptrace, events_by_rank
from perfetto_engine import PerfettoCase

TINY_WINDOWS = {"DDPTRACE_WINDOW_KB": "64"}


def event(phase, name, ts, tid=1, **more):
    return {"ph": phase, "cat": "c", "name": name, "pid": 1, "tid": tid, "ts": ts, **more}


def jumble(count):
    """Slices in no order. Many share a start or an end, have no length, or overlap in part."""
    draw = random.Random(1)
    for number in range(count):
        start, length = draw.randrange(count), draw.choice([0, 0, 1, 1, 2, 3, 8])
        name = f"{start}+{length} {number}"
        yield event("X", name, start + 1, draw.randrange(2) + 1, dur=length, args={name: name})


class Unordered(Case):
    def write(self, events):
        self.out.mkdir()
        (self.out / "rank0.json").write_text(json.dumps(list(events)))

    @pytest.mark.threads
    def test_sorting_on_disk_changes_no_byte(self):
        self.write(jumble(6000))
        for name in ("a.json", "a.pftrace"):
            results = set()
            for env in ({}, TINY_WINDOWS, TINY_WINDOWS | {"TMPDIR": self.folder / "absent"}):
                ddptrace("merge", self.out, "-o", self.folder / name, env=env)
                results.add((self.folder / name).read_bytes())
            self.assertEqual(len(results), 1)

    def test_slices_nest_however_many_overlap(self):
        self.write(jumble(3000))
        tracks = defaultdict(list)
        for each in events_by_rank(self.merge(self.out))[0]:
            tracks[each["tid"]] += [(each["ts"], each["ts"] + each["dur"])]
        self.assertEqual(sum(map(len, tracks.values())), 3000)
        for slices in tracks.values():
            ends = []
            for start, end in sorted(slices, key=lambda each: each[0]):  # as a viewer sorts
                ends = [each for each in ends if each > start]
                self.assertLessEqual(end, min(ends, default=end))
                ends += [end]

    @pytest.mark.slow
    def test_flows_stay_paired_beyond_the_table_of_their_ids(self):
        ids = [f"0x{number:x}" for number in range(55_000)]
        self.write(event(phase, name, 1, id=name) for phase in "sf" for name in ids)
        pairs = {(e["name"], e["id"]) for e in events_by_rank(self.merge(self.out))[0]}
        numbers = {number for _, number in pairs}
        self.assertEqual((len(pairs), len(numbers)), (len(ids), len(ids)))
        self.assertLess(max(numbers), 2**53)


class InPerfetto(PerfettoCase):
    def test_more_slices_and_texts_than_are_held(self):
        count, source = 32_000, self.folder / "rank0.json"
        spans = [("launch", 3, 10, 9), ("inner", 3, 10, 2), ("a", 4, 30, 5), ("b", 4, 40, 5)]
        flows = [
            event("f", "to the next", 36, 4, id=7),
            *(event("X", name, ts, tid, dur=dur) for name, tid, ts, dur in spans),
            event("f", "to the enclosing", 32, 4, id=7, bp="e"),
            event("s", "after its inner slice", 15, 3, id=7),
            event("f", "with no start", 32, 4, id=8, bp="e"),
        ]
        source.write_text(json.dumps([event("X", "0+0 ", 1, dur=0), *jumble(count), *flows]))
        exact, texts, arrows = self.load(
            source,
            "pftrace",
            "select count(*) from slice where name glob (ts / 1000) || '+' || (dur / 1000) || ' *'",
            "select count(*) from slice join args using (arg_set_id)"
            " where key glob 'debug.*' and string_value = name",
            "select tail.name, head.name from flow join slice tail on tail.id = slice_out"
            " join slice head on head.id = slice_in order by 2",
        )
        self.assertEqual((exact, texts), ([[str(count + 1)]], [[str(count)]]))
        self.assertEqual(arrows, [["launch", "a"], ["launch", "b"]])
