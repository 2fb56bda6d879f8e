"""Recorded ranks whose clocks differ.

How small the error is depends on the machine's load, so `make bench` measures that. What must hold
under any load is that the truth lies within the probes' bound. The ends of collectives can be
steadily off by as long as the scheduler keeps a rank waiting.
"""

import unittest

import pytest

from harness import BUILD, MS, SANITIZED, SECOND, Case, column, named, report, run

LOOP = [BUILD / "tests/jobs/mpi_loop", "allreduce", 15, 1, 100]
needs_faketime = unittest.skipIf(SANITIZED, "libfaketime and ASan both replace clock_gettime")


def fake(offset_ns):
    return ["faketime", "-m", "-f", f"{offset_ns / SECOND:+.6f}"]


class RecordClocks(Case):
    def check(self, first, second, offset, source, inputs=()):
        run("mpirun", "-n", 1, *first, ":", "-n", 1, *second)
        result = report(*inputs or [self.out])
        clock = result["ranks"][1]["clock"]
        self.assertEqual(clock["source"], source)
        scheduling = 50 * MS if source == "collectives" else 10
        self.assertLessEqual(abs(clock["offset_ns"] - offset), clock["uncertainty_ns"] + scheduling)
        self.assertEqual(result["collectives"], {"matched": 15, "unmatched": 0})
        self.assertEqual(named(result), [1])
        return result

    @needs_faketime
    def test_probes_measure_a_launcher_with_another_clock(self):
        plain = self.record(*LOOP)
        self.check(plain, [*fake(-12 * SECOND), *plain], -12 * SECOND, "probes")

    @needs_faketime
    def test_probes_measure_a_command_with_another_clock(self):
        self.check(self.record(*LOOP), self.record(*fake(250 * MS), *LOOP), 250 * MS, "probes")

    @pytest.mark.sanitized
    def test_a_time_namespace_shifts_nothing(self):
        shifted = ["unshare", "--time", "--monotonic", 5000, "--fork"]
        if run(*shifted, "true", status=None).returncode:
            self.skipTest("time namespaces need root and Linux 5.6")
        self.check(self.record(*LOOP), [*shifted, *self.record(*LOOP)], 0, "probes")

    @needs_faketime
    def test_without_a_shared_folder_the_collectives_serve(self):
        folders = [self.folder / "a", self.folder / "b"]
        first, second = (self.record(*LOOP, out=folder) for folder in folders)
        result = self.check(first, [*fake(SECOND), *second], SECOND, "collectives", folders)
        self.assertEqual(column(result, "ended"), ["exit status 0"] * 2)

    @needs_faketime
    def test_without_probes_the_collectives_serve(self):
        plain = self.record(*LOOP, config={"probe_clocks": False})
        self.check(plain, [*fake(-300 * MS), *plain], -300 * MS, "collectives")
