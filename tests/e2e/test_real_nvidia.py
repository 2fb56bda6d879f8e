"""NVIDIA's own libraries, as far as they go with no GPU."""

import re
import sys

from gpu_rig import GPU, NVIDIA, STANDINS, needs_toolkit
from harness import SANITIZED, TORCH_PYTHON, Case, events_by_rank, report, run

NEWEST_INTERFACE = {"nccl-2.26": 3, "nccl-2.27": 4, "nccl-2.28": 5, "nccl-2.32": 7}
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}


def internals(library):
    """Of several tables called ncclProfiler, the first is the pointer to the active one."""
    symbols = run("nm", "-C", "-n", library).stdout
    names = (
        r"ncclProfilerPluginInit\(.*\)$",
        r"ncclProfilerPluginFinalize\(.*\)$",
        r"ncclProfiler$",
    )
    return [re.search(rf"^(\w+) \w {name}", symbols, re.M)[1] for name in names]


@needs_toolkit
class RealLibraries(Case):
    def library(self, release):
        if not (NVIDIA / release).exists():
            self.skipTest(f"{release} is not built for this platform")
        return NVIDIA / release / "lib/libnccl.so.2"

    def drive(self, release, *wrapper):
        self.out = self.folder / f"{release}-{len(list(self.folder.iterdir()))}"
        library = self.library(release)
        driver = [GPU / "through_real_nccl", library, NEWEST_INTERFACE[release]]
        command = self.record(
            *wrapper, *driver, *internals(library), config={"channel_timing": True}
        )
        self.assertEqual(run(*command, env=LOOPBACK).stdout, "ddptrace\nddptrace\n")
        events = [e for e in events_by_rank(self.merge(self.out))[0] if e["cat"] == "collective"]
        facts = ("count", "type", "bytes", "nccl_sequence", "root", "peer", "algorithm", "protocol")
        self.assertEqual(
            [
                (e["name"], *(e["args"].get(key) for key in facts), e["args"]["fused"])
                for e in events
            ],
            2
            * [
                ("nccl:allreduce", 1000, "Bfloat16", 2000, 41, None, None, "RING", "LL128", 3),
                ("nccl:reduce", 7, "Float64", 56, 5, 3, None, "RING", "LL128", 3),
                ("nccl:send", 9, "Int32", 36, None, None, 2, None, None, 3),
            ],
        )
        self.assertEqual(events[0]["args"]["timed_by"], "channels")
        return events[0]

    def test_each_nccl_loads_and_drives_the_plugin(self):
        for release, interface in NEWEST_INTERFACE.items():
            with self.subTest(release):
                allreduce = self.drive(release)
                if interface == 3:
                    self.assertEqual(allreduce["args"]["group"], "nccl group 0000000000001234")
                else:
                    self.assertEqual(allreduce["dur"] * 1000, 250)

    def test_nccls_own_converters_agree_with_the_older_layouts(self):
        for version in (3, 4):
            with self.subTest(version=version):
                self.drive("nccl-2.32", "env", f"NCCL_PROFILER_PLUGIN={GPU}/only_v{version}.so")

    def python(self, script, *arguments, python=sys.executable, env=None):
        if SANITIZED:
            self.skipTest("the interpreter is not built with the sanitizers")
        return run(*self.record(python, "-c", script, *arguments), env=LOOPBACK | (env or {}))

    def test_the_hooks_pass_calls_and_errors_through_and_nvtx_names_them(self):
        script = (
            "import ctypes, sys\n"
            "ctypes.CDLL(sys.argv[1])\n"
            "hooks = ctypes.CDLL(None)\n"
            "hooks.ddptrace_join(0, 1)\n"
            "size = ctypes.c_size_t(4)\n"
            "print(hooks.ncclGroupStart(), hooks.ncclGroupEnd(), hooks.ncclGroupEnd(),\n"
            "      hooks.ncclAllReduce(None, None, size, 7, 0, None, None))"
        )
        for release in ("nccl-2.21", "nccl-2.28"):
            with self.subTest(release):
                self.out = self.folder / release
                self.assertEqual(self.python(script, self.library(release)).stdout, "0 0 5 4\n")
                events = events_by_rank(self.merge(self.out))[0]
                self.assertIn("ncclAllReduce", [e["name"] for e in events if e["cat"] == "nvtx"])

    def test_a_cupti_that_refuses_costs_only_the_kernels(self):
        script = (
            "import ctypes, sys\n"
            "ctypes.CDLL(sys.argv[1])\n"
            "print(ctypes.CDLL(None).InitializeInjection(), ctypes.CDLL(None).ddptrace_join(0, 1))"
        )
        for release in ("cupti-12.9", "cupti-13.0"):
            with self.subTest(release):
                self.out = self.folder / release
                (library,) = (NVIDIA / release).glob("lib/libcupti.so.*")
                self.assertEqual(self.python(script, library).stdout, "1 1\n")
                self.assert_warns(report(self.out), "kernels are not recorded", "CUPTI refuses")

    def test_python_gets_no_libcupti_that_it_did_not_load(self):
        script = (
            "import ctypes\n"
            "ctypes.CDLL('libcuda.so.1').cuInit(0), ctypes.CDLL(None).ddptrace_join(0, 1)\n"
            "print('libcupti' in open('/proc/self/maps').read())"
        )
        self.assertEqual(self.python(script, env=STANDINS).stdout, "False\n")
        self.assert_warns(report(self.out), "no libcupti in the process")

    def test_pytorchs_nvtx_ranges_and_its_profiler(self):
        script = (
            "import torch, ctypes\n"
            "ctypes.CDLL(None).ddptrace_join(0, 1)\n"
            "with torch.cuda.nvtx.range('outer'):\n"
            "    torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start('inner'))\n"
            "    torch.cuda.nvtx.mark('here')\n"
            "with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as p:\n"
            "    torch.ones(1)\n"
            "ctypes.CDLL(None).InitializeInjection()\n"
            "print(len(p.events()) > 0)"
        )
        if run(TORCH_PYTHON, "-c", "import torch; print(torch.version.cuda)").stdout == "None\n":
            self.skipTest("this PyTorch is built without CUDA")
        self.assertEqual(self.python(script, python=TORCH_PYTHON).stdout, "True\n")
        events = [e for e in events_by_rank(self.merge(self.out))[0] if e["cat"] == "nvtx"]
        self.assertEqual(
            {(e["name"], e["ph"]) for e in events}, {("outer", "X"), ("inner", "X"), ("here", "i")}
        )
        self.assert_warns(report(self.out), "from the time that torch.profiler started")
