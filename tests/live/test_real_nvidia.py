"""NVIDIA's own libraries, as far as they go with no GPU and no rig."""

import re
import sys
from pathlib import Path

import pytest

from gpu_rig import NVIDIA, cuda_of_torch, needs_toolkit
from harness import BUILD, ROOT, TORCH_PYTHON, Case, events_by_rank, report, run

LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}


def functions_of(library):
    return set(re.findall(r" [TW] (nccl\w+)", run("nm", "-D", "--defined-only", library).stdout))


@needs_toolkit
@pytest.mark.parallel
class RealLibraries(Case):
    def library(self, release):
        if not (NVIDIA / release).exists():
            self.skipTest(f"{release} is not built for this platform")
        return NVIDIA / release / "lib/libnccl.so.2"

    def test_every_call_of_every_nccl_is_hooked_or_knowingly_left_alone(self):
        source = (ROOT / "collector/gpu/nccl_hooks.c").read_text()
        hooked = functions_of(BUILD / "lib/libddptrace.so")
        hooked |= set(re.findall(r"HIDDEN\((nccl\w+)\)", source))
        listed = set(re.sub("#.*", "", (ROOT / "tests/gpu/nccl_calls.txt").read_text()).split())
        script = "import nvidia; print(*nvidia.__path__, sep='\\n')"
        wheels = run(TORCH_PYTHON, "-c", script, status=None).stdout.splitlines()
        libraries = [*NVIDIA.glob("nccl-*/lib/libnccl.so.2")]
        libraries += [path for root in wheels for path in Path(root).glob("nccl/lib/libnccl.so.2")]
        self.assertIn(self.library("nccl-newest"), libraries)
        for library in libraries:
            with self.subTest(library):
                self.assertIn("ncclAllReduce", functions_of(library))
                self.assertEqual(functions_of(library) - hooked - listed, set())
        self.assertEqual(hooked & listed, set())

    def python(self, script, *arguments, python=sys.executable, env=None):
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
        rig = {"LD_LIBRARY_PATH": f"{NVIDIA.parent}/rig:{NVIDIA.parent}/rig/cupti-13.0"}
        self.assertEqual(self.python(script, env=rig).stdout, "False\n")
        self.assert_warns(report(self.out), "no libcupti in the process")

    @pytest.mark.sanitized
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
        if not cuda_of_torch():
            self.skipTest("this PyTorch is built without CUDA")
        self.assertEqual(self.python(script, python=TORCH_PYTHON).stdout, "True\n")
        events = [e for e in events_by_rank(self.merge(self.out))[0] if e["cat"] == "nvtx"]
        self.assertEqual(
            {(e["name"], e["ph"]) for e in events}, {("outer", "X"), ("inner", "X"), ("here", "i")}
        )
        self.assert_warns(report(self.out), "from the time that torch.profiler started")
