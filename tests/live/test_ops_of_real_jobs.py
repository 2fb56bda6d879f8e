"""Operator tables of real jobs, beside those that PyTorch itself makes."""

import json
import re

import pytest

from harness import BUILD, JOBS, TORCH_PYTHON, Case, ddptrace, finish, free_port, run
from op_tables import find, ops


@pytest.mark.parallel
class Recorded(Case):
    def test_mpi_calls_are_counted(self):
        self.mpirun(2, BUILD / "tests/jobs/mpi_loop", "allreduce", 30, 0, 0)
        self.assertEqual(
            [find(t, "mpi:allreduce")[0]["calls"] for t in ops(self.out)["tables"]], [30, 30]
        )


@pytest.mark.parallel
class AgainstPyTorch(Case):
    def check(self, ranks):
        for by_shape in (False, True):
            tables = ops(self.folder, "--sort=none", *["--group-by=shape"] * by_shape)["tables"]
            self.assertEqual([table["rank"] for table in tables], list(range(ranks)))
            for rank, table in enumerate(tables):
                expected = json.loads((self.folder / f"rank{rank}-{by_shape}.rows").read_text())
                rounded = [
                    {k: round(v) if isinstance(v, float) else v for k, v in row.items()}
                    for row in expected
                ]
                self.assertEqual(
                    [{key: row[key] for key in expected[0]} for row in table["rows"]], rounded
                )
                self.check_printed(self.folder / f"rank{rank}-{by_shape}.table", table)

    def check_printed(self, path, table):
        result = ops(path)
        (read,) = result["tables"]
        self.assertEqual((result["warnings"], len(read["rows"])), ([], len(table["rows"])))
        self.assertAlmostEqual(
            read["self_cpu_total_ns"] / table["self_cpu_total_ns"], 1, delta=1e-3
        )
        for ours, theirs in zip(table["rows"], read["rows"]):
            self.assertTrue(ours["name"].startswith(theirs["name"].removesuffix("...")))
            self.assertEqual((ours["shapes"] or "")[:80].strip(), theirs["shapes"] or "")
            self.assertEqual(ours["calls"], theirs["calls"])
            for key in ("self_cpu_ns", "cpu_total_ns", "cpu_mem_bytes", "self_cpu_mem_bytes"):
                self.assertAlmostEqual(ours[key], theirs[key], delta=abs(ours[key]) * 0.005 + 1)

    def test_alone(self):
        run(TORCH_PYTHON, JOBS / "torch_tables.py", self.folder)
        self.check(1)
        ours = ddptrace("ops", self.folder, "--sort=none", "--limit=999").stdout.splitlines()[3:]
        theirs = (self.folder / "rank0-False.table").read_text().splitlines()
        # Averages can differ in their last digit, and a trace has no FLOPs.
        for our_line, their_line in zip(ours, theirs):
            self.assertEqual(our_line[:113], their_line[:113])
            self.assertEqual(our_line[127:], their_line[127 : len(our_line)])

    def test_under_ddp(self):
        shared = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        job = [TORCH_PYTHON, JOBS / "torch_tables.py", self.folder]
        for process in [self.background(*job, env=shared | {"RANK": rank}) for rank in range(2)]:
            finish(process)
        self.check(2)

    def test_source_locations(self):
        run(TORCH_PYTHON, JOBS / "torch_tables.py", self.folder, "stacks")
        (table,) = ops(self.folder, "--group-by", "stack:20")["tables"]
        for name in ("aten::conv2d", "ConvolutionBackward0"):
            (row,) = find(table, name)
            self.assertTrue(any(re.search(r"conv\.py\(\d+\)", frame) for frame in row["stack"]))
