"""ddptrace.step() and ddptrace.phase()."""

import sys
from collections import Counter

import pytest

from harness import JOBS, ROOT, TORCH_PYTHON, Case, events_by_rank, finish, report, run
from pythons import VERSIONS, find_python

SCRIPT = JOBS / "python_marks.py"
PACKAGE = {"PYTHONPATH": ROOT / "python", "PYTHONDONTWRITEBYTECODE": 1}

pytestmark = pytest.mark.parallel


def inside(span, step):
    return step["ts"] <= span["ts"] and span["ts"] + span["dur"] <= step["ts"] + step["dur"]


class Marks(Case):
    def recorded(self, *job, out=None):
        """The steps and phases, once the job has printed the same as without us."""
        plain = self.background(*job, env=PACKAGE)
        done = run(*self.record(*job, out=out), env=PACKAGE)
        self.assertEqual(done.stdout, finish(plain).stdout)
        events = events_by_rank(self.merge(out or self.out))[0]
        return [[event for event in events if event["cat"] == kind] for kind in ("step", "phase")]

    @pytest.mark.sanitized
    def test_a_script_with_no_framework(self):
        steps, phases = self.recorded(sys.executable, SCRIPT, "plain")
        self.assertEqual([step["name"] for step in steps], [f"step {i}" for i in range(5)])
        for step in steps:
            names = sorted(phase["name"] for phase in phases if inside(phase, step))
            self.assertEqual(names, ["decorated", "inner", "outer é"])

    def test_on_the_oldest_and_newest_pythons(self):
        for version in (VERSIONS[0], VERSIONS[-1]):
            if python := find_python(version):
                steps, phases = self.recorded(python, SCRIPT, "plain", out=self.folder / version)
                self.assertEqual((len(steps), len(phases)), (5, 15))

    def test_the_script_decides_where_steps_end_and_compiled_code_is_whole(self):
        steps, phases = self.recorded(TORCH_PYTHON, SCRIPT, "with_optimizer", 3)
        # The optimizer ends steps only until the first call.
        self.assertEqual(len(steps), 3 + 3)
        for step in steps[3:]:
            names = Counter(phase["name"] for phase in phases if inside(phase, step))
            self.assertEqual((names["optimizer"], names["eval"], names["compiled"]), (3, 1, 0))

    def test_a_call_after_each_optimizer_step_adds_no_step(self):
        steps, _ = self.recorded(TORCH_PYTHON, SCRIPT, "with_optimizer", 1)
        self.assertEqual(len(steps), 4)

    def test_an_exception_passes_through_and_is_recorded(self):
        run(*self.record(sys.executable, SCRIPT, "raises"), env=PACKAGE, status=1)
        self.assertIn("KeyError", report(self.out)["summary"])

    def test_nothing_happens_in_a_process_that_lost_the_library(self):
        # Each import of the package tries anew to load the hooks, as one of PyTorch's would.
        once = "import ddptrace, importlib; importlib.reload(ddptrace._marks).step(); print(1)\n"
        job = ["env", "-u", "LD_PRELOAD", sys.executable, "-c", 10 * once]
        self.assertEqual(run(*self.record(*job), env=PACKAGE).stdout, 10 * "1\n")
