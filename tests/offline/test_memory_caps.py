"""Under a cap on memory, a command gives its whole result or says what to try."""

import os
import resource
import shutil

import pytest

from gpusim import Fault, Job, simulate
from harness import DDPTRACE, SANITIZED, Case, ddptrace, run
from rank_files import RankFile

MIB = 1 << 20
WAYS = "Try fewer --threads, less of the run with --last or --steps, a smaller DDPTRACE_WINDOW_KB"
LIMITS = {"ulimit -v": resource.RLIMIT_AS, "ulimit -d": resource.RLIMIT_DATA}

pytestmark = [
    pytest.mark.plain_only,
    pytest.mark.skipif(SANITIZED, reason="a sanitizer reserves terabytes"),
]


def capped(limit, size):
    return {"preexec_fn": lambda: resource.setrlimit(LIMITS[limit], (size, size))}


def lowest_that_starts(limit):
    size = MIB
    while ddptrace("--version", status=None, **capped(limit, size)).returncode:
        size += MIB // 4
    return size + MIB // 8


class Caps(Case):
    def write_recording(self, steps=3000):
        for rank in range(2):
            file = RankFile(rank, 2)
            file.train(steps)
            file.end(steps / 10, signal=0)
            file.write(self.out)

    def sweep(self, *arguments, output=None):
        """Raises each cap, in steps small enough to fail at many places, until it is enough."""

        def outcome(**options):
            result = ddptrace(
                *arguments, self.out, status=None, env={"DDPTRACE_GZIP": "zlib"}, **options
            )
            files = {path.name: path.read_bytes() for path in output.iterdir()} if output else {}
            for name in files:
                (output / name).unlink()
            return result.returncode, result.stdout, files, result.stderr

        whole = outcome()
        self.assertEqual(whole[0], 0)
        for limit in LIMITS:
            size = lowest = lowest_that_starts(limit)
            while (result := outcome(**capped(limit, size))) != whole:
                self.assertEqual(result[:3], (1, "", {}), f"{limit} {size}: {result[3]}")
                self.assertRegex(
                    result[3],
                    f"^ddptrace: out of memory under the cap of [0-9.]+ MiB that {limit} sets. "
                    f"{WAYS}, or a higher cap.\n$",
                )
                size += size // 16
                self.assertLess(size, 100 * MIB)
            self.assertGreater(size, lowest)

    def test_report_of_rank_files(self):
        self.write_recording()
        self.sweep("report", "--format", "json")

    def test_report_and_merge_of_traces(self):
        simulate(Job(ranks=4, steps=40, faults=[Fault(1, "input")])).write(self.out)
        output = self.folder / "output"
        output.mkdir()
        self.sweep("report", "--format", "html", "-o", output / "a.html", output=output)
        self.sweep("merge", "-o", output / "a.json.gz", output=output)

    def test_threads_do_not_waste_addresses(self):
        simulate(Job(ranks=16, steps=10, faults=[Fault(1, "input")])).write(self.out)
        whole = ddptrace("report", self.out).stdout
        result = ddptrace("report", self.out, "--threads=16", **capped("ulimit -v", 200 * MIB))
        self.assertEqual(result.stdout, whole)

    def test_only_an_archive_needs_room_for_libarchive(self):
        self.assertNotIn("libarchive", run("ldd", DDPTRACE).stdout)
        self.write_recording(steps=10)
        path, whole = shutil.make_archive(self.out, "tar", self.out), ddptrace("report", self.out)
        size = lowest_that_starts("ulimit -v")
        while (result := ddptrace("report", path, status=None, **capped("ulimit -v", size))).stderr:
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertRegex(result.stderr, "out of memory|run.tar: unpack it first, as libarchive")
            size += size // 16
            self.assertLess(size, 200 * MIB)
        self.assertEqual(result.stdout, whole.stdout)

    def in_stand_in_cgroup(self, used):
        """Shows the command a cgroup of 256 MiB, in a mount namespace of its own."""
        for folder, limit, swap, key in (
            ("", "memory.max", ("memory.swap.max", 0), "anon"),
            (
                "memory",
                "memory.limit_in_bytes",
                ("memory.memsw.limit_in_bytes", 256 * MIB),
                "total_rss",
            ),
        ):
            path = self.folder / "cgroup" / folder
            path.mkdir(exist_ok=True)
            (path / limit).write_text(f"{256 * MIB}\n")
            (path / swap[0]).write_text(f"{swap[1]}\n")
            (path / "memory.stat").write_text(f"file {200 * MIB}\n{key} {used}\n")
        script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, self.folder / "cgroup"]
        if os.geteuid() or run(*command, "true", status=None).returncode:
            self.skipTest("needs root, and mount namespaces")
        return run(*command, DDPTRACE, "report", self.out, status=None)

    def test_a_cgroup_that_is_about_to_fill(self):
        self.write_recording()
        self.assertEqual(self.in_stand_in_cgroup(200 * MIB).returncode, 0)
        result = self.in_stand_in_cgroup(250 * MIB)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn(f"the cap of 256.0 MiB that its cgroup sets. {WAYS}", result.stderr)
