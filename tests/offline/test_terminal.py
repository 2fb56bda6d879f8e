"""The text report's pictures, its size, and its colours."""

import re

import pytest

from gpusim import Fault, Job, plain_job, simulate, slow
from harness import MS, ROOT, Case, ddptrace, on_terminal


class Terminal(Case):
    def test_bars_and_the_heat_map(self):
        faults = [Fault(2, "input", 0.5, steps=range(8, 16))]
        simulate(Job(steps=16, faults=faults)).write(self.out)
        text = ddptrace("report", self.out).stdout
        self.assertRegex(text, r"\n\*   2  =+c?i{6,}\S+  \.{24}#{24}\n")
        self.assertRegex(text, r"\n    3  =+\S?w{6,}t*  \.{48}\n")

    @pytest.mark.slow
    def test_a_large_job_fits_one_screen_with_the_worst_first(self):
        job = plain_job(
            400, 6, 8, delay=lambda rank, step: MS * (20 + rank % 7) * (rank % 41 == 40)
        )
        simulate(job).write(self.out)
        short, full = (ddptrace("report", self.out, *flag).stdout for flag in ([], ["--all"]))
        self.assertLessEqual(len(short.splitlines()), 45)
        self.assertEqual(len(re.findall(r"^\* ", short, re.M)), 2 * 5)
        self.assertEqual(len(re.findall(r"^[* ] *\d+  .*(\+/-|reference)", full, re.M)), 400)
        hang = ddptrace("report", ROOT / "tests/data/format-1-gpu").stdout
        self.assertLessEqual(max(map(len, (short + full + hang).splitlines())), 100)

    def test_colour_only_on_a_terminal_that_wants_it(self):
        simulate(plain_job(delay=slow(1, by=9 * MS))).write(self.out)
        plain = ddptrace("report", self.out).stdout
        coloured = on_terminal("stdout", "report", self.out, NO_COLOR="").replace("\r", "")
        self.assertIn("\033[", coloured)
        self.assertEqual(re.sub("\033\\[[0-9;]+m", "", coloured), plain)
        self.assertEqual(
            on_terminal("stdout", "report", self.out, NO_COLOR=1).replace("\r", ""), plain
        )
