"""Runs jobs on real NCCL and the simulated GPU of tests/gpu/rig."""

import os
import sys
import unittest
from functools import cache

from harness import BUILD, ROOT, SANITIZED, TORCH_PYTHON, Case, events_by_rank, finish, report, run

sys.path.insert(0, str(ROOT / "tests/gpu/kit"))

JOB = BUILD / "tests/gpu/job"
NVIDIA = ROOT / os.environ["DDPTRACE_NVIDIA"] if os.environ.get("DDPTRACE_NVIDIA") else None
INTERFACES = {
    "newest": 5,
    "2.30": 5,
    "2.28": 5,
    "2.27": 4,
    "2.26": 3,
}  # the plugin's
RELEASES = ("newest",) if SANITIZED else ("newest", "2.28", "2.26")
HOOKS_ALONE = {"nccl_plugin": False}
# NCCL is not built for ThreadSanitizer, which therefore misses how it synchronises.
RIG_ENVIRONMENT = {
    "TSAN_OPTIONS": "ignore_noninstrumented_modules=1:report_thread_leaks=0"
    f":suppressions='{ROOT}/tests/support/tsan.supp'"
}

needs_toolkit = unittest.skipUnless(NVIDIA, "no CUDA toolkit, or not x86-64")


@cache
def cuda_of_torch():
    """The version of CUDA that PyTorch is built for, or "". Importing it would take seconds."""
    script = (
        "import importlib.util, runpy\n"
        "(folder,) = importlib.util.find_spec('torch').submodule_search_locations\n"
        "print(runpy.run_path(f'{folder}/version.py')['cuda'] or '')"
    )
    return run(TORCH_PYTHON, "-c", script).stdout.strip()


def on_rig(nccl="newest"):
    """What goes before a command. `nccl` is a release, or "torch"."""
    library = nccl if nccl == "torch" else NVIDIA / f"nccl-{nccl}/lib"
    return [ROOT / "tests/gpu/rig/run", NVIDIA.parent, library]


@needs_toolkit
class GpuCase(Case):
    runs = 0

    def next_run(self):
        self.runs += 1
        self.out = self.folder / f"run{self.runs}"

    def launch(self, *options, ranks=3, nccl="newest", config=None, env=None, apart=False):
        """With `apart`, NCCL takes each rank for a host, and so uses sockets and its proxy."""
        self.next_run()
        shared = RIG_ENVIRONMENT | {"WORLD_SIZE": ranks, "RIG_FABRIC": f"{self.out}.fabric"}
        command = [*on_rig(nccl), *self.record(JOB, f"id={self.out}.id", *options, config=config)]
        hosts = [{"RANK": r} | ({"NCCL_HOSTID": r} if apart else {}) for r in range(ranks)]
        return [self.background(*command, env=shared | host | (env or {})) for host in hosts]

    def train(self, *options, **settings):
        """Returns the report, and keeps what each rank printed."""
        self.printed = [finish(process).stdout for process in self.launch(*options, **settings)]
        for printed in self.printed:
            self.assertIn("ns a step", printed)
        return report(self.out)

    def events(self):
        return events_by_rank(self.merge(self.out))

    def assert_only_warnings(self, result, *allowed):
        self.assertEqual([w for w in result["warnings"] if not any(a in w for a in allowed)], [])

    def assert_slow(self, result, rank, matched, cause="compute"):
        """That rank alone, with every collective matched and no warning."""
        found = [(each["rank"], each["cause"]) for each in result["stragglers"]]
        self.assertEqual(found, [(rank, cause)], result["summary"])
        self.assertEqual(result["collectives"], {"matched": matched, "unmatched": 0})
        self.assertEqual((result["slow_groups"], result["warnings"]), ([], []))
