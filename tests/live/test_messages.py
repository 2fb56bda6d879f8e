"""Sends and receives of real MPI and gloo jobs: their routes, and who is slow or stuck."""

import json
import re
import shutil
import unittest
from collections import Counter

import pytest

from harness import (
    BUILD,
    HYDRA,
    JOBS,
    TORCH_PYTHON,
    Case,
    ddptrace,
    events_by_rank,
    finish,
    named,
    report,
    run,
    wait_until,
)

RING = BUILD / "tests/jobs/mpi_ring"
needs_mpich = unittest.skipUnless(shutil.which("mpicc.mpich"), "MPICH is not installed")

# How often each rank of mpi_every_message sends round the ring, by tag.
EVERY_TAG = Counter([*range(1, 9), *range(10, 18), *range(20, 24), 30] + [31] * 3 + [1] * 100)


def routes(result):
    rows = [row for row in result["traffic"] if row["op"] == "send_recv"]
    return {(row["members"], row["bytes"]): row["count"] for row in rows}


@pytest.mark.sanitized
@pytest.mark.parallel
class Routes(Case):
    def calls(self, rank):
        """(name, peer, tag, bytes) and how often."""
        events = [e for e in events_by_rank(self.merge(self.out))[rank] if e["cat"] == "collective"]
        keys = ("peer", "tag", "bytes")
        return Counter((e["name"], *(e["args"].get(key) for key in keys)) for e in events)

    def check_every_message(self):
        result = report(self.out)
        expected = {
            (f"{rank} to {(rank - 1) % 4}", 4 * tag): count
            for rank in range(4)
            for tag, count in EVERY_TAG.items()
        }
        self.assertEqual(routes(result), expected | {("0 to 1", 160): 1, ("2 to 3", 160): 1})
        self.assertEqual((result["sends"]["unmatched"], result["warnings"]), (0, []))
        calls = self.calls(1)
        for tag, count in EVERY_TAG.items():
            self.assertEqual(calls["mpi:send", 0, tag, 4 * tag], count)
            self.assertEqual(calls["mpi:recv", 2, tag, 4 * tag], count)
        names = Counter(name for name, *_ in calls.elements())
        self.assertEqual((names["mpi:probe"], names["mpi:cancelled"]), (2, 1))

    def test_every_way_to_send_on_open_mpi(self):
        self.mpirun(4, BUILD / "tests/jobs/mpi_every_message")
        self.check_every_message()

    @needs_mpich
    def test_every_way_to_send_on_mpich(self):
        run("mpicc.mpich", JOBS / "mpi_every_message.c", "-o", self.folder / "mpich")
        run(*HYDRA, "-n", 4, *self.record(self.folder / "mpich"))
        self.check_every_message()

    def test_fortran(self):
        launchers = {"": ["mpirun"]} | ({".mpich": HYDRA} if shutil.which("mpifort.mpich") else {})
        for suffix, launcher in launchers.items():
            run(f"mpifort{suffix}", JOBS / "ring.f90", "-o", "fortran", cwd=self.folder)
            run(*launcher, "-n", 2, *self.record(self.folder / "fortran"))
            expected = {(route, size): 1 for route in ("0 to 1", "1 to 0") for size in (4, 8)}
            self.assertEqual(routes(report(self.out)), expected)

    def test_a_gloo_ring_has_only_its_own_routes(self):
        self.mpirun(4, TORCH_PYTHON, JOBS / "torch_ring.py")
        result = report(self.out)
        ring = {(f"{r} to {(r + 1) % 4}", 4 * tag): 8 for r in range(4) for tag in range(1, 5)}
        self.assertEqual(routes(result), ring | {("1 to 3", 20): 1})
        self.assertEqual(result["sends"], {"matched": 129, "unmatched": 0})
        self.assert_warns(result, "rank1.ddpt", "1 of its sends and receives failed")
        calls = self.calls(1)
        self.assertEqual((calls["gloo:recv", 0, 3, 12], calls["gloo:recv", 3, 6, 24]), (8, 1))

    def test_a_flood_is_thinned_and_costs_no_collective(self):
        steps = 100_000
        self.mpirun(1, RING, "shift", steps, 0, 0, 0, 8, config={"buffer_kb": 256})
        (warning,) = [w for w in report(self.out)["warnings"] if "were lost" in w]
        lost = int(re.search(r"(\d+) records were lost because sends", warning)[1])
        names = Counter(name for name, *_ in self.calls(0).elements())
        self.assertEqual(names["mpi:barrier"], 2)
        self.assertEqual(names["mpi:send"] + names["mpi:recv"] + lost, 2 * steps)


@pytest.mark.parallel
class Hangs(Case):
    def test_the_rank_that_stops_is_the_culprit(self):
        # After that flood, the calls that hang are beyond the allowance.
        for pattern, ranks, steps in (("halo", 4, 5), ("probe", 3, 5), ("shift", 2, 30_000)):
            with self.subTest(pattern):
                self.out = self.folder / pattern
                command = self.record(RING, pattern, steps, 0, 0, 0, 8, 1)
                job = self.background("mpirun", "-n", ranks, *command)
                job.stdout.readline()
                wait_until(lambda: self.hang().get("culprit_ranks") == [1], describe=self.hang)
                self.assertEqual(self.hang()["op"], "send_recv")
                job.terminate()
                finish(job, None)

    def hang(self):
        done = ddptrace("report", "--format=json", "--hang-after=1", self.out, status=None)
        return json.loads(done.stdout or "{}").get("hang") or {}


class SlowRanks(Case):
    def test_the_slow_rank_of_an_exchange_is_named(self):
        for pattern, size in (("turns", 1000), ("probe", 1000), ("halo", 400_000)):
            with self.subTest(pattern):
                self.mpirun(4, RING, pattern, 20, 20_000, 2, 60_000, size)
                result = report(self.out)
                self.assertEqual((named(result), result["sends"]["unmatched"]), ([2], 0))
                first = result["findings"][0]
                self.assertEqual((first["kind"], first["ranks"]), ("slow_rank", [2]))

    def test_and_in_a_flood(self):
        self.mpirun(2, RING, "flood", 30, 20_000, 1, 100_000, 8)
        result = report(self.out)
        self.assertEqual(named(result), [1])
        self.assert_warns(result, "sends and receives came too fast")

    def test_work_beside_a_posted_receive_is_no_wait_and_nobody_is_blamed(self):
        self.mpirun(4, RING, "halo", 20, 80_000, 0, 0, 1000)
        result = report(self.out)
        self.assertEqual((named(result), result["slow_groups"]), ([], []))
        for rank in result["ranks"]:
            self.assertLess(rank["wait_ns"], 20 * 80e6 / 2)
