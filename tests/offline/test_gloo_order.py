"""Profiler traces of gloo on a busy host: equal buckets that overlap, and ends noticed late."""

import json
import random

from harness import MS, US, Case, named, report

STEPS, BUCKETS, WORKERS = 38, 4, 2


def busy_job(seed, pause):
    """By rank, its (name, thread, start, end). Rank 1 pauses in each step."""
    pick, now = random.Random(seed), 1000 * MS
    slices = [[], []]
    for step in range(STEPS):
        free = [[now] * WORKERS for _ in slices]
        ready = [now + 30 * MS, now + 30 * MS + pause]
        for _ in range(BUCKETS):
            ready = [time + pick.randint(3 * MS, 5 * MS) for time in ready]
            workers = [own.index(min(own)) for own in free]
            starts = [max(time, min(own)) for time, own in zip(ready, free)]
            done = max(starts) + 700 * US + pick.choice([0, pick.randint(0, 9 * MS)])
            for rank, (worker, start) in enumerate(zip(workers, starts)):
                end = done + pick.choice([50 * US, pick.randint(0, 5 * MS)])
                slices[rank].append(("gloo:all_reduce", 1 + worker, start, end))
                free[rank][worker] = end + 30 * US
        end = max(map(max, free)) + MS
        for rank, own in enumerate(slices):
            own.append(("aten::mm", 0, now + MS + rank * pause, ready[rank]))
            own.append((f"ProfilerStep#{step + 2}", 0, now, end))
        now = end
    return slices


class BusyHost(Case):
    def report_on(self, slices, offset=0, hosts=None):
        self.out.mkdir(exist_ok=True)
        for rank, own in enumerate(slices):
            events = [
                {"ph": "X", "cat": "cpu_op" if "aten" in name else "user_annotation", "name": name}
                | {"pid": 1, "tid": thread, "ts": (start + rank * offset) / US}
                | {"dur": (end - start) / US}
                | {"args": {"Input Dims": [[1000]], "Input type": ["float"]}}
                for name, thread, start, end in own
            ]
            info = {"backend": "gloo", "rank": rank, "world_size": 2}
            trace = {"distributedInfo": info, "traceEvents": events}
            trace |= {"host_name": hosts[rank]} if hosts else {}
            (self.out / f"rank{rank}.json").write_text(json.dumps(trace))
        return report(self.out)

    def test_calls_are_paired_in_their_order(self):
        for seed in range(10):
            slices = busy_job(seed, pause=25 * MS)
            result = self.report_on(slices, offset=seed % 2 * 3000 * MS)
            with self.subTest(seed=seed):
                self.assertEqual(result["collectives"], {"matched": 152, "unmatched": 0})
                self.assertEqual((named(result), result["warnings"]), ([1], []))
                cost = result["stragglers"][0]["cost_ns_per_step"]
                self.assertAlmostEqual(cost, 25 * MS, delta=2 * MS)

    def test_a_healthy_job_is_not_taken_for_a_damaged_one(self):
        for seed in range(10):
            result = self.report_on(busy_job(seed, pause=0))
            with self.subTest(seed=seed):
                self.assertEqual((named(result), result["warnings"]), ([], []))
                self.assertEqual(result["collectives"], {"matched": 152, "unmatched": 0})

    def test_ranks_of_one_host_are_compared_however_loose_their_ends(self):
        pick, slices = random.Random(0), [[], []]
        for step in range(30):
            begin = (1000 + 40 * step) * MS
            for own in slices:
                end = begin + 26 * MS + pick.randint(0, 13 * MS)
                own.append((f"ProfilerStep#{step + 2}", 0, begin, begin + 40 * MS))
                own.append(("aten::mm", 0, begin, begin + 25 * MS))
                own.append(("gloo:all_reduce", 1, begin + 25 * MS, end))
        self.assertEqual(self.report_on(slices, hosts="ab")["verdict"], "inconclusive")
        result = self.report_on(slices, hosts="aa")
        self.assertNotEqual(result["verdict"], "inconclusive")
        self.assertEqual(named(result), [])
        self.assertEqual(result["ranks"][1]["clock"]["offset_ns"], 0)
        # Containers on two machines can have one name.
        result = self.report_on(slices, offset=3000 * MS, hosts="aa")
        self.assertAlmostEqual(result["ranks"][1]["clock"]["offset_ns"], 3000 * MS, delta=5 * MS)

    def test_a_lost_record_does_not_shift_the_pairs_after_it(self):
        for seed in range(10):
            slices = busy_job(seed, pause=25 * MS)
            calls = [entry for entry in slices[seed % 2] if entry[0].startswith("gloo")]
            slices[seed % 2].remove(calls[60 + seed])
            result = self.report_on(slices)
            with self.subTest(seed=seed):
                self.assertGreaterEqual(result["collectives"]["matched"], 149)
                self.assertEqual(named(result), [1])


class Pipelines(Case):
    def test_the_operator_around_a_send_names_its_peer(self):
        """The sends are waited for only at the end, so their ends tell nothing."""
        self.out.mkdir()
        group = {"pg_name": "0", "backend_config": "cpu:gloo", "pg_size": 3, "ranks": [0, 1, 2]}
        for rank in range(3):
            slices = []
            for step in range(6):
                begin = (1000 + 100 * step) * MS
                handed_on = begin + (rank + 1) * 20 * MS
                slices.append((f"ProfilerStep#{step}", begin, begin + 100 * MS, None))
                slices.append(("gloo:all_reduce", handed_on + MS, begin + 70 * MS, None))
                if rank > 0:
                    slices.append(("c10d::recv_", begin + MS, begin + 2 * MS, rank - 1))
                    slices.append(("gloo:recv", begin + MS + US, handed_on - 19 * MS, None))
                if rank < 2:
                    slices.append(("c10d::send", handed_on, handed_on + 100 * US, rank + 1))
                    slices.append(("gloo:send", handed_on + US, begin + 90 * MS, None))
            events = [
                {"ph": "X", "cat": "cpu_op" if "c10d" in name else "user_annotation", "name": name}
                | {"pid": 1, "tid": 1, "ts": start / US, "dur": (end - start) / US}
                | {"args": {} if peer is None else {"Concrete Inputs": ["", "", str(peer), "0"]}}
                for name, start, end, peer in slices
            ]
            info = {"backend": "gloo", "rank": rank, "world_size": 3, "pg_config": [group]}
            trace = {"distributedInfo": info, "traceEvents": events}
            (self.out / f"rank{rank}.json").write_text(json.dumps(trace))
        self.assertEqual(report(self.out)["sends"], {"matched": 12, "unmatched": 0})
