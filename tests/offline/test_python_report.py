"""ddptrace.report(). tests/wheel has its tables and the notebook, which need pandas."""

import json
import os
import pickle
import sys
from unittest import mock

from gpusim import Fault, Job, simulate
from harness import DDPTRACE, ROOT, Case, named, report

with mock.patch("sys.path", [str(ROOT / "python"), *sys.path]):
    import ddptrace


class PythonReport(Case):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        path = mock.patch.dict(os.environ, PATH=str(DDPTRACE.parent))
        path.start()
        self.addCleanup(path.stop)
        self.out = self.folder / "--a run; é"
        simulate(Job(layers=4, faults=[Fault(2, "compute")])).write(self.out)

    def test_it_is_the_json_report_as_a_dict(self):
        result = ddptrace.report(self.out.name)
        self.assertEqual(named(result), [2])
        self.assertEqual(result, report(self.out))
        self.assertEqual(json.loads(json.dumps(result)), result)
        self.assertEqual(ddptrace.report(*sorted(self.out.iterdir())), result)
        os.chdir("/")
        self.assertIn("holds up the job", pickle.loads(pickle.dumps(result)).html())

    def test_keywords_are_the_options(self):
        result = ddptrace.report(self.out, steps=(2503, 2506), threads=1, comm_kernels=["nothing"])
        self.assertEqual(result["steps"], report("--steps", "2503:2506", self.out)["steps"])
        self.assertLess(result["steps"]["judged"], report(self.out)["steps"]["judged"])

    def test_what_is_left_out_is_a_warning(self):
        max(self.out.iterdir()).unlink()
        with self.assertWarnsRegex(UserWarning, "No usable file for rank"):
            ddptrace.report(self.out)

    def test_a_failure_has_the_programs_message(self):
        with self.assertRaisesRegex(ddptrace.Error, "absent.*No such file"):
            ddptrace.report("absent")
        with self.assertRaisesRegex(ddptrace.Error, "--last"):
            ddptrace.report(self.out, last="soon")
