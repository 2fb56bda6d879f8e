"""Loads merged timelines into Perfetto's own trace processor, and checks what it finds."""

import os
import shutil
import unittest
from collections import Counter

import pytest

from harness import ROOT, SHARED, Case, ddptrace, events_by_rank, run

ENGINE = next((ROOT / os.environ.get("DDPTRACE_PERFETTO", "absent")).glob("*/web_dist/v*"), None)
QUERY = SHARED / "tools/perfetto-query.js"


def of(events, category):
    return [event for event in events if event.get("cat") == category]


@pytest.mark.browser
@unittest.skipUnless(ENGINE and QUERY.exists() and shutil.which("node"), "no trace processor")
class PerfettoCase(Case):
    RANK = "cast(substr({0}.name, 6) as int)"
    # `cross` keeps the joins in this order. The one that SQLite chooses is many times slower.
    ARROWS = f"""
        select {RANK.format("tp")}, extract_arg(tail.arg_set_id, '{{0}}.last_rank'),
               extract_arg(head.arg_set_id, '{{0}}.last_rank'), {RANK.format("hp")},
               tail.category, head.name, head.ts - tail.ts
        from flow
        cross join slice tail on tail.id = slice_out cross join slice head on head.id = slice_in
        cross join thread_track tt on tt.id = tail.track_id
        cross join thread_track ht on ht.id = head.track_id
        cross join thread tn on tn.utid = tt.utid cross join thread hn on hn.utid = ht.utid
        cross join process tp on tp.upid = tn.upid cross join process hp on hp.upid = hn.upid"""

    def ask(self, path, *queries):
        parted = [each for query in queries for each in (query, "select '--'")]
        text = run("node", QUERY, ENGINE, path, *parted).stdout
        return [[row.split("|") for row in part.splitlines()] for part in text.split("--\n")[:-1]]

    def load(self, source, suffix, *queries):
        path = self.folder / f"merged.{suffix}"
        ddptrace("merge", source, "-o", path)
        faults, misnested, *answers = self.ask(
            path,
            "select name from stats where value > 0 and severity != 'info'",
            "select c.name from slice c join slice p on p.id = c.parent_id"
            " where c.ts + c.dur > p.ts + p.dur + 1 and p.dur >= 0",
            *queries,
        )
        self.assertEqual((faults, misnested), ([], []), suffix)
        return answers

    def check(self, source, inputs=None):
        """`inputs` are the events of the input files, where those are JSON."""
        merged = sum(events_by_rank(self.merge(source)).values(), [])
        own = [event for event in merged if event.get("cat", "").startswith("ddptrace")]
        shown = merged if inputs is None else inputs + own
        expected = Counter(e.get("cat", "NULL") for e in shown if e["ph"] in "XiI")
        arrows = sum(e["ph"] == "f" for e in of(own, "ddptrace.arrow"))
        within, self.distinct_names = set(), {}
        for suffix, prefix in (("json.gz", "args"), ("pftrace", "debug")):
            with self.subTest(source=source.name, format=suffix):
                counts, flows, [[samples]], [[names]] = self.load(
                    source,
                    suffix,
                    "select category, count(*) from slice group by 1",
                    self.ARROWS.format(prefix),
                    "select count(*) from counter",
                    "select count(distinct name) from slice",
                )
                self.distinct_names[suffix] = int(names)
                self.assertEqual({name: int(count) for name, count in counts}, expected)
                self.assertEqual(int(samples), sum(e["ph"] == "C" for e in shown))
                between = [row for row in flows if row[4] == "ddptrace.transfer"]
                self.assertEqual(len(between), arrows)
                for tail, last_of_tail, last_of_head, head, _, name, delay in between:
                    self.assertEqual((last_of_tail, last_of_head, name), (tail, tail, "transfer"))
                    self.assertTrue(head != tail and 0 <= int(delay) <= 2)
                self.assertEqual(
                    [r for r in flows if r[0] != r[3] and r[4] != "ddptrace.transfer"], []
                )
                within.add(len(flows) - len(between))
        self.assertLessEqual(max(within) - min(within), max(within) / 100)
        return arrows
