"""Every scanner and both gzip libraries give the same result."""

import gzip
import platform
import random
import shutil
import unittest
import zlib

import pytest

from gpusim import plain_job, simulate
from harness import BUILD, TRACES, Case, ddptrace, needs_shared, run
from sweeps import for_each

CHECK = BUILD / "tests/jobs/scanner_check"
CHECK_ON_ARM = BUILD / "tests/jobs/scanner_check-arm"
REAL_TRACES = [TRACES / "resnet-ddp4-rccl", *sorted(TRACES.glob("single/*"))]
WAYS = [{"DDPTRACE_SCANNER": name} for name in ("portable", "sse2", "avx2")]
WAYS.append({"DDPTRACE_GZIP": "zlib"})


class Scanner(Case):
    def check(self, *command):
        rows = [line.split() for line in run(*command).stdout.splitlines()]
        for _, events, indexed, shaped in rows:
            self.assertGreater(int(shaped), int(events) / 100)
            self.assertGreater(int(indexed), int(events) / 2)
        return [name for name, *_ in rows]

    def outcome(self, path, env=None):
        return [
            (result.stdout, result.stderr)
            for command in (["report", "--format", "json"], ["merge", "-o", "-"])
            for result in [ddptrace(*command, path, env=env)]
        ]

    def assert_all_ways_agree(self, path):
        expected = self.outcome(path)
        for way in WAYS:
            self.assertTrue(self.outcome(path, way) == expected, f"{way} differs on {path}")
        return expected[0][1]

    def test_the_vector_kernels_against_the_reference(self):
        baseline = {"x86_64": "sse2", "aarch64": "neon"}.get(platform.machine())
        self.assertIn(baseline, self.check(CHECK, 1, 5000) or [None])

    @pytest.mark.slow
    @pytest.mark.plain_only
    @unittest.skipUnless(CHECK_ON_ARM.exists() and shutil.which("qemu-aarch64"), "no emulator")
    def test_neon_under_emulation(self):
        self.assertEqual(self.check("qemu-aarch64", CHECK_ON_ARM, 2, 2000), ["neon"])

    @for_each({path.name: path for path in REAL_TRACES})
    @needs_shared
    @pytest.mark.slow
    def test_real_traces(self, path):
        self.assert_all_ways_agree(path)

    def one_rank(self):
        simulate(plain_job(ranks=2, steps=240)).write(self.out)
        return (self.out / "rank0.json").read_bytes(), self.folder / "rank0.json.gz"

    def test_damaged_json(self):
        text, path = self.one_rank()
        pick, damaged = random.Random(1), bytearray(text)
        for _ in range(300):
            damaged[pick.randrange(1000, len(text) - 1000)] = pick.choice(b'"{}[:, \\0-.e\xff')
        path.write_bytes(damaged)
        self.assertIn("unreadable", self.assert_all_ways_agree(path))

    def test_damaged_gzip(self):
        text, path = self.one_rank()
        packed = gzip.compress(text)
        middle, first = len(packed) * 2 // 3, gzip.compress(text[: len(text) // 2])
        for data, complaint in (
            (packed[:middle], "cut short"),
            (packed[:-3], "cut short"),
            (packed[:middle] + b"\xff" * 64 + packed[middle:], "corrupt"),
            (packed[:-8] + b"\0" * 8, "corrupt"),
            (first[:-8] + b"\0" * 8 + gzip.compress(text[len(text) // 2 :]), "corrupt"),
            (packed + b"junk", "followed by something else"),
        ):
            path.write_bytes(data)
            self.assertIn(complaint, self.assert_all_ways_agree(path))

    def test_gzip_as_other_tools_write_it(self):
        text, path = self.one_rank()
        path.write_bytes(text)
        expected = self.outcome(path)
        members = [gzip.compress(text[at : at + 4099], at % 10) for at in range(0, len(text), 4099)]
        long_name = b"\x1f\x8b\x08\x08" + bytes(6) + b"n" * 100_000 + b"\0"
        for data in (
            b"".join(members) + gzip.compress(b"") + bytes(3000),
            long_name + gzip.compress(text)[10:],
        ):
            path.write_bytes(data)
            for way in (None, WAYS[-1]):
                self.assertTrue(self.outcome(path, way) == expected)

    def test_gzip_is_one_member_and_the_same_in_all_ways(self):
        simulate(plain_job(steps=240)).write(self.out)
        text, packed = ddptrace("merge", self.out, "-o", "-").stdout.encode(), []
        for way in (None, *WAYS):
            ddptrace("merge", self.out, "-o", self.folder / "a.json.gz", env=way)
            packed.append((self.folder / "a.json.gz").read_bytes())
            inflater = zlib.decompressobj(wbits=31)
            self.assertTrue(inflater.decompress(packed[-1]) == text)
            self.assertEqual((inflater.eof, inflater.unused_data), (True, b""))
        self.assertEqual(len(set(packed)), 1)
