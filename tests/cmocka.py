"""Shows pytest each case of a cmocka program as a test."""

import re
import subprocess
from functools import cached_property
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE

UNIT = Path(__file__).parent / "unit"


class Program(pytest.File):
    def collect(self):
        source = self.path.read_text()
        listed = re.findall(r"\bcmocka_unit_test\w*\(\s*(\w+)", source)
        defined = re.findall(r"^TEST\((\w+)\)", source, re.M)
        self.cases = list(dict.fromkeys(defined + listed))
        if not self.cases:
            raise self.CollectError(f"{self.path.name} has no TEST(name)")
        return [Case.from_parent(self, name=name) for name in self.cases]

    @cached_property
    def result(self):
        """cmocka cannot be told to run one case, so the first to ask runs them all."""
        return subprocess.run(
            [BUILD / "tests" / self.path.relative_to(UNIT).with_suffix("")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=PATIENCE,
        )

    def reported(self, word):
        return set(re.findall(rf"^\[ +{word} +\] (\w+)$", self.result.stdout, re.M))


class Case(pytest.Item):
    def runtest(self):
        program = self.parent
        if self.name not in program.reported("OK"):
            self.fail("did not pass")
        # A leak shows only in the exit status, after every case has passed.
        if program.result.returncode and not program.reported("FAILED"):
            self.fail(f"passed, but its program ended with {program.result.returncode}")
        if unknown := program.reported("RUN") - set(program.cases):
            self.fail(f"passed, but {sorted(unknown)} ran too and would not be counted")

    def fail(self, how):
        pytest.fail(f"{self.name} {how}:\n{self.parent.result.stdout}", pytrace=False)

    def reportinfo(self):
        return self.path, None, self.name
