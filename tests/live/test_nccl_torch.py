"""Unmodified PyTorch with the nccl backend, on the rig."""

import re
import shutil

from gpu_rig import GpuCase, cuda_of_torch, on_rig
from harness import (
    BUILD,
    JOBS,
    ROOT,
    SANITIZED,
    SECOND,
    TORCH_PYTHON,
    ddptrace,
    free_port,
    report,
    run,
)

# isort: split
import expected

HOT = {"RIG_HOT_GPU": 1}


class NcclTorch(GpuCase):
    def setUp(self):
        super().setUp()
        if SANITIZED:
            self.skipTest("the interpreter is not built with the sanitizers")
        if not cuda_of_torch().startswith("13"):
            self.skipTest("this PyTorch is not built for CUDA 13")

    def ddp(self, *words, ranks=2, script=JOBS / "torch_nccl.py", config=None, env=None):
        command = self.record(TORCH_PYTHON, script, *words, config=config)
        done = run(*on_rig("torch"), "mpirun", "-n", ranks, *command, env=env)
        self.assertNotIn("rig:", done.stderr)
        self.assertEqual(len(list(self.out.glob("*.ddpt"))), ranks)
        return report(self.out)

    def assert_named(self, result, cause):
        self.assert_slow(result, 1, result["collectives"]["matched"], cause)

    def test_four_ranks_under_mpirun(self):
        result = self.ddp(ranks=4, script=ROOT / "examples/nccl_train.py", env=HOT)
        self.assert_named(result, "compute")
        self.assertEqual(ddptrace("merge", self.out, "-o", self.folder / "t.pftrace").stderr, "")
        by_rank = self.events()
        expected.check_keys(by_rank)
        for events in by_rank.values():
            expected.check_joins(events)
            self.assertEqual(len(expected.keys_of(events)), result["collectives"]["matched"])
        self.assertGreater(result["collectives"]["matched"], 2 * 29)

    def test_buffers_all_to_all_a_new_group_and_kernels_before_the_first_group(self):
        result = self.ddp("early", "lazy", "buffer", "alltoall", "group", env=HOT)
        self.assert_named(result, "compute")
        self.assertEqual(
            {row["op"] for row in result["traffic"]}, {"allreduce", "alltoall", "broadcast"}
        )
        early = [e for e in self.events()[0] if e["cat"] == "kernel" and "cos_kernel" in e["name"]]
        self.assertEqual(len(early), 1)

    def test_light_tells_a_slow_loader(self):
        result = self.ddp(
            "loader", config={"detail": "light", "sample_steps": 8, "sample_every": 12}
        )
        self.assert_named(result, "input")

    def test_a_stall_with_hosts_that_run_ahead(self):
        result = self.ddp("stall", "ahead")
        self.assertEqual((result["stall"]["rank"], result["stall"]["step"]), (1, 12))
        self.assertGreater(result["stall"]["wait_ns"], 5 * SECOND)

    def test_torchrun_leaves_one_file_a_rank(self):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        launcher += [f"--master-port={free_port()}"]
        command = self.record(TORCH_PYTHON, *launcher, JOBS / "torch_nccl.py", "early")
        run(*on_rig("torch"), *command, env=HOT)
        self.assertEqual(len(list(self.out.glob("*.ddpt"))), 2)
        self.assert_named(report(self.out), "compute")

    def test_the_kit_passes_away_from_the_checkout(self):
        run("make", "-s", "-C", ROOT, "kit-folder", f"BUILD={BUILD}", env={"MAKEFLAGS": ""})
        kit = shutil.copytree(BUILD / "gpu-kit", self.folder / "a kit")
        self.assertLess(sum(path.stat().st_size for path in kit.rglob("*")), 60e6)
        needed = dict(re.findall(r"(\S+) => (.*) \(", run("ldd", kit / "bin/ddptrace").stdout))
        outside = {name for name, path in needed.items() if not path.startswith(str(kit))}
        self.assertLessEqual(outside, {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"})
        env = {"PYTHON": TORCH_PYTHON}
        table = run(*on_rig("torch"), kit / "run", "--quick", env=env).stdout
        rows = dict(re.findall(r"^\| (\w+_\w+) +\| (\w+)", table, re.M))
        self.assertEqual((len(rows), set(rows.values())), (15, {"ok"}))
        self.assertIn("Simulated GPU", table)
        self.assertRegex(table, r"GPU-bound.*full [-+].*light [-+].*window [-+].*launch-bound")
