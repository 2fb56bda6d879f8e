import json
import zlib
from decimal import Decimal

from gpusim import plain_job, simulate
from harness import MS, Case, ddptrace, events_by_rank, load_trace

AWKWARD = """{"distributedInfo": {"rank": %d, "world_size": 12}, "host_name": "n", "traceEvents": [
{"ph": "X", "cat": "cpu_op", "name": "launch", "pid": "", "tid": -1, "ts": 1712195495519689.047,
 "dur": 1.001, "args": {"id": 10159970886766084423, "list": [[1, 2], []]}},
{"ph": "s", "cat": "ac2g", "name": "ac2g", "id": 1, "pid": "", "tid": -1,
 "ts": 1712195495519689.047},
{"ph": "X", "cat": "kernel", "name": "k", "pid": 4294967300, "tid": "stream 7",
 "ts": 1712195495519699.048, "dur": 5},
{"ph": "f", "cat": "ac2g", "name": "ac2g", "id": 1, "bp": "e", "pid": 4294967300, "tid": "stream 7",
 "ts": 1712195495519699.048},
{"ph": "s", "cat": "fwdbwd", "name": "fwdbwd", "id": 1, "pid": "", "tid": -1,
 "ts": 1712195495519690},
{"ph": "M", "name": "process_labels", "pid": 4294967300, "tid": 0, "args": {"labels": "GPU 0"}}
]}"""


class Merge(Case):
    def test_ids_are_unique_and_times_exact(self):
        for rank in (10, 2):
            (self.folder / f"{rank}.trace.json").write_text(AWKWARD % rank)
        trace = self.merge(self.folder / "10.trace.json", self.folder / "2.trace.json")
        ranks = events_by_rank(trace)
        self.assertEqual(list(ranks), [2, 10])
        self.assertEqual(trace["baseTimeNanoseconds"], 1712195495519689047)
        for launch, start, kernel, end, other_flow in ranks.values():
            self.assertEqual((launch["dur"], kernel["ts"]), (Decimal("1.001"), Decimal("10.001")))
            self.assertEqual(launch["args"], {"id": 10159970886766084423, "list": [[1, 2], []]})
            self.assertEqual((start["id"], end["bp"], end["tid"]), (end["id"], "e", kernel["tid"]))
            self.assertNotEqual(start["id"], other_flow["id"])
        for key in ("pid", "tid", "id"):
            first, second = ([e[key] for e in events if key in e] for events in ranks.values())
            self.assertTrue(0 < min(first) <= max(first) < min(second) <= max(second) < 2**31)
        titles = [e["args"]["name"] for e in trace["traceEvents"] if e["name"] == "process_name"]
        self.assertEqual(titles[:2], ["rank 02 (n)", "rank 02 (n) process 4294967300 GPU 0"])

    def test_the_time_base_counts_wherever_it_stands(self):
        event = {"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 10, "dur": 1}
        traces = [
            {"baseTimeNanoseconds": 10**18, "traceEvents": [event]},
            {"traceEvents": [event], "baseTimeNanoseconds": 10**18 + 7001},
        ]
        self.out.mkdir()
        for rank, trace in enumerate(traces):
            (self.out / f"rank{rank}.json").write_text(json.dumps(trace))
        ranks = events_by_rank(self.merge(self.out))
        self.assertEqual(ranks[1][0]["ts"] - ranks[0][0]["ts"], Decimal("7.001"))

    def test_ranks_land_on_one_clock(self):
        simulate(plain_job(clocks={1: (900 * MS, 50), 3: (-5 * MS, 0)})).write(self.out)
        ends = [
            sorted(e["ts"] + e["dur"] for e in events if e["name"].startswith("ncclDev"))
            for events in events_by_rank(self.merge(self.out)).values()
        ]
        self.assertEqual(len(ends[3]), 40)
        self.assertLess(max(max(row) - min(row) for row in zip(*ends)), 35)

    def test_gzip_output_is_one_member_of_the_same_text(self):
        simulate(plain_job()).write(self.out)
        for name in ("a.json", "a.json.gz"):
            ddptrace("merge", self.out, "-o", self.folder / name)
        inflater = zlib.decompressobj(wbits=31)
        text = inflater.decompress((self.folder / "a.json.gz").read_bytes())
        self.assertEqual((text, inflater.unused_data), ((self.folder / "a.json").read_bytes(), b""))

    def test_steps_and_ranks_select(self):
        simulate(plain_job()).write(self.out)
        ranks = events_by_rank(self.merge(self.out, "--ranks", "1,3", "--steps", "7:8"))
        self.assertEqual(list(ranks), [1, 3])
        steps = sorted(e["name"] for e in ranks[3] if "Step" in e["name"])
        self.assertEqual(steps, ["ProfilerStep#7", "ProfilerStep#8"])

    def test_a_rank_without_step_marks_follows_its_peers(self):
        simulate(plain_job()).write(self.out)
        simulate(plain_job(step_marks=False)).write(self.out, [0])
        ranks = events_by_rank(self.merge(self.out, "--steps", "7:8"))
        self.assertEqual(sum(e["name"].startswith("ncclDev") for e in ranks[0]), 8)

    def test_broken_json_comes_out_valid_and_is_reported(self):
        source, target = self.folder / "rank0.json", self.folder / "out.json"
        event = b'{"ph":"X","name":"a "b" c","pid":1,"tid":1,"ts":1,"dur":1,"args":{"x":nan}}'
        source.write_bytes(b'{"traceEvents": [' + event + b",]}")
        self.assertIn("repaired 2 places", ddptrace("merge", source, "-o", target).stderr)
        (event,) = events_by_rank(load_trace(target))[0]
        self.assertEqual((event["name"], event["args"]), ('a "b" c', {"x": "nan"}))
