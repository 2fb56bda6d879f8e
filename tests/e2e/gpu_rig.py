"""Runs tests/gpu/job.c on the stand-ins for the driver, CUPTI, NCCL and NVML."""

import os
import sys
import unittest

from harness import BUILD, ROOT, Case, events_by_rank, finish, report

sys.path.insert(0, str(ROOT / "tests/gpu"))

GPU = BUILD / "tests/gpu"
NVIDIA = ROOT / os.environ["DDPTRACE_NVIDIA"] if os.environ.get("DDPTRACE_NVIDIA") else None
STANDINS = {"LD_LIBRARY_PATH": f"{GPU}:{GPU}/cupti-13.0"}
RELEASES = {0: 22105, 3: 22602, 4: 22705, 5: 22809}  # by the profiler interface that they have

needs_toolkit = unittest.skipUnless(NVIDIA, "no CUDA toolkit")


@needs_toolkit
class GpuCase(Case):
    runs = 0

    def launch(self, *options, ranks=3, abi=5, config=None, env=None, wrapper=()):
        self.runs += 1
        self.out = self.folder / f"run{self.runs}"
        shared = STANDINS | {"STANDIN_NCCL": RELEASES[abi], "WORLD_SIZE": ranks} | (env or {})
        command = self.record(*wrapper, GPU / "job", f"id={self.out}.id", *options, config=config)
        return [self.background(*command, env=shared | {"RANK": rank}) for rank in range(ranks)]

    def train(self, *options, **settings):
        """Returns the report."""
        for process in self.launch(*options, **settings):
            self.assertIn("ns a step", finish(process).stdout)
        return report(self.out)

    def events(self):
        return events_by_rank(self.merge(self.out))

    def assert_only_warnings(self, result, *allowed):
        self.assertEqual([w for w in result["warnings"] if not any(a in w for a in allowed)], [])
