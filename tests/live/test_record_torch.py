"""Real PyTorch on gloo."""

from collections import Counter

import pytest
from test_launcher import two_hosts
from test_record_clocks import fake

import hosts
from harness import (
    JOBS,
    ROOT,
    SANITIZED,
    SECOND,
    TORCH_PYTHON,
    Case,
    column,
    events_by_rank,
    finish,
    free_port,
    named,
    report,
    run,
)

EXAMPLE = [ROOT / "examples/torch_train.py", "--steps", 14, "--delay-ms", 300, "--slow-rank"]
TORCH_JOBS = JOBS / "torch_jobs.py"


def torchrun(*options):
    port = free_port()
    meeting = ["--master_addr=127.0.0.1", f"--master_port={port}"]
    return [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2", *meeting, *options]


class RecordTorch(Case):
    def names(self, rank=0):
        return Counter(event["name"] for event in events_by_rank(self.merge(self.out))[rank])

    def check_example(self, slow_rank, ranks):
        result = report(self.out)
        self.assertEqual((named(result), result["warnings"]), ([slow_rank], []))
        self.assertEqual(column(result, "steps"), [14] * ranks)
        self.assertEqual(result["collectives"]["unmatched"], 0)
        self.assertEqual(len(list(self.out.iterdir())), ranks)
        return result

    def test_a_torchrun_script_runs_under_mpirun(self):
        trained = self.mpirun(3, TORCH_PYTHON, *EXAMPLE, 2)
        self.assertIn("step  13", trained.stdout)
        result = self.check_example(2, 3)
        self.assertGreater(
            result["ranks"][0]["exposed_wait_ns"], 0.8 * result["ranks"][0]["wait_ns"]
        )
        names = self.names()
        for phase in ("forward", "backward", "optimizer"):
            self.assertEqual(names[phase], 14)
        self.assertGreaterEqual(min(names["data loader"], names["gloo:allreduce"]), 14)
        slow = [e for e in events_by_rank(self.merge(self.out))[2] if e["name"] == "data loader"]
        self.assertGreaterEqual(sum(event["dur"] >= 300_000 for event in slow), 14)

    def test_around_torchrun_the_workers_are_the_ranks(self):
        run(*self.record(*torchrun(), *EXAMPLE, 1))
        result = self.check_example(1, 2)
        self.assertEqual(column(result, "source"), ["reference", "shared clock"])

    def test_under_torchrun(self):
        run(*torchrun("--no_python"), *self.record(TORCH_PYTHON, *EXAMPLE, 0))
        self.check_example(0, 2)

    def test_two_hosts_meet_through_the_shared_folder(self):
        offset = 0 if SANITIZED else 7 * SECOND
        with hosts.two_hosts() as on:
            clocks = [[], fake(offset) if offset else []]
            ranks = [
                self.background(
                    *on[rank],
                    *clocks[rank],
                    *self.record(TORCH_PYTHON, *EXAMPLE, 1),
                    env=two_hosts(rank) | {"GLOO_SOCKET_IFNAME": "wire"},
                )
                for rank in range(2)
            ]
            for process in ranks:
                finish(process)
        clock = self.check_example(1, 2)["ranks"][1]["clock"]
        self.assertIn(clock["source"], ("probes", "shared clock"))
        self.assertLessEqual(abs(clock["offset_ns"] - offset), clock["uncertainty_ns"] + 10)

    def test_one_launcher_around_torchrun_on_each_of_two_hosts(self):
        with hosts.two_hosts() as on:
            command = torchrun("--nnodes=2", f"--master_addr={hosts.address(0)}")
            nodes = [
                self.background(
                    *on[node],
                    *self.record(*command, f"--node_rank={node}", *EXAMPLE, 3),
                    env={"GLOO_SOCKET_IFNAME": "wire"},
                )
                for node in range(2)
            ]
            for process in nodes:
                finish(process)
        result = self.check_example(3, 4)
        self.assertEqual(column(result, "source"), ["reference"] + ["shared clock"] * 3)

    @pytest.mark.parallel
    def test_an_elastic_restart_is_a_run_of_its_own(self):
        command = torchrun("--max_restarts=1", "--monitor_interval=1")
        run(*self.record(*command, TORCH_JOBS, "restarts", self.folder / "store"))
        second = report(self.out)
        self.assertEqual((column(second, "steps"), second["missing_ranks"]), ([5, 5], []))
        (warning,) = second["warnings"]
        first = report(self.out, "--run", warning.split("--run: ")[1].split()[0])
        self.assertEqual(column(first, "steps"), [3, 3])
        self.assertEqual(first["crash"]["exit_status"], 3)

    @pytest.mark.parallel
    @pytest.mark.sanitized
    def test_every_collective_and_subgroups(self):
        self.mpirun(3, TORCH_PYTHON, TORCH_JOBS, "every_collective")
        result = report(self.out)
        self.assertEqual((result["collectives"]["unmatched"], result["warnings"]), (0, []))
        calls = [e for e in events_by_rank(self.merge(self.out))[1] if e["cat"] == "collective"]
        seen = [(e["name"], e["args"].get("bytes"), e["args"].get("root")) for e in calls]
        for expected in (
            ("gloo:allreduce", 24, None),
            ("gloo:broadcast", 24, 1),
            ("gloo:reduce", 24, 2),
            ("gloo:allgather", 24, None),
            ("gloo:gather", 24, 0),
            ("gloo:scatter", 24, 0),
            ("gloo:alltoall", 24, None),
            ("gloo:barrier", None, None),
        ):
            self.assertIn(expected, seen)
        small = [e["args"] for e in calls if e["args"].get("bytes") == 8]
        self.assertEqual(
            [(args["ranks"], args["group"]) for args in small],
            [("0, 1", "gloo group 0"), ("1, 2", "gloo group 0"), ("1, 2", "gloo group 1")],
        )

    @pytest.mark.parallel
    def test_loader_workers_leave_no_trace(self):
        self.mpirun(2, TORCH_PYTHON, TORCH_JOBS, "workers")
        result = report(self.out)
        self.assertEqual((column(result, "steps"), result["warnings"]), ([6, 6], []))
        self.assertEqual(len(list(self.out.iterdir())), 2)
        self.assertGreaterEqual(self.names()["garbage collection"], 1)

    @pytest.mark.parallel
    @pytest.mark.sanitized
    def test_alone_with_two_optimizers_and_no_ddp(self):
        run(*self.record(TORCH_PYTHON, TORCH_JOBS, "alone"))
        result, names = report(self.out), self.names()
        self.assertEqual((result["verdict"], column(result, "steps")), ("inconclusive", [5]))
        self.assertEqual((names["optimizer"], names["backward"], names["forward"]), (10, 5, 5))

    @pytest.mark.parallel
    @pytest.mark.sanitized
    def test_ranks_that_the_script_forks_itself(self):
        run(*self.record(TORCH_PYTHON, TORCH_JOBS, "spawns"))
        result = report(self.out)
        self.assertEqual((column(result, "steps"), result["missing_ranks"]), ([4, 4], []))

    @pytest.mark.parallel
    def test_a_helper_that_trains_does_not_split_the_run(self):
        job = f"{TORCH_PYTHON} {TORCH_JOBS}"
        self.mpirun(2, "sh", "-c", f"[ $RANK = 1 ] || {job} alone; {job} together")
        result = report(self.out)
        self.assertEqual((column(result, "steps"), result["missing_ranks"]), ([6, 6], []))

    @pytest.mark.parallel
    def test_a_signal_during_garbage_collection_is_not_swallowed(self):
        run(*self.record(TORCH_PYTHON, TORCH_JOBS, "signalled_in_gc"), status=43)

    @pytest.mark.parallel
    def test_torch_compile_sees_the_same_graphs(self):
        alone = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0}
        plain = run(TORCH_PYTHON, TORCH_JOBS, "compiled", env=alone, status=None)
        if plain.returncode:
            self.skipTest("this PyTorch cannot compile the job")
        recorded = run(*self.record(TORCH_PYTHON, TORCH_JOBS, "compiled"))
        self.assertEqual(recorded.stdout, plain.stdout)
        self.assertEqual(column(report(self.out), "steps"), [4])

    @pytest.mark.parallel
    @pytest.mark.sanitized
    def test_an_exception_passes_through_the_hook(self):
        self.assertEqual(self.mpirun(2, TORCH_PYTHON, TORCH_JOBS, "times_out").stdout, "caught\n")
        self.assert_warns(report(self.out), "rank0", "1 collective failed")

    def test_isolated_python_still_gives_collectives(self):
        self.mpirun(2, TORCH_PYTHON, "-I", *EXAMPLE, 1)
        result = report(self.out)
        self.assertEqual(named(result), [1])
        self.assert_warns(result, "no steps or phases")

    @pytest.mark.parallel
    def test_the_light_and_window_presets(self):
        command = [TORCH_PYTHON, ROOT / "examples/torch_train.py", "--steps", 25]
        self.mpirun(2, *command, config=ROOT / "configs/light.json")
        names = self.names()
        self.assertEqual((names["step 24"], names["forward"]), (1, 0))
        waits = [e for e in events_by_rank(self.merge(self.out))[0] if e["name"] == "data loader"]
        self.assertEqual([wait for wait in waits if wait["dur"] < 5000], [])
        self.mpirun(2, *command, config=ROOT / "configs/window.json")
        names = self.names()
        steps = {name for name in names if name.startswith("step")}
        self.assertEqual(steps, {f"step {number}" for number in range(10, 20)})
        self.assertEqual(report(self.out)["collectives"], {"matched": 20, "unmatched": 0})

    def test_the_profilers_own_traces_agree_with_the_recording(self):
        self.mpirun(2, TORCH_PYTHON, TORCH_JOBS, "profiled", self.out / "profiles")
        recorded, profiled = report(self.out), report(self.out, "--run", "profiler")
        self.assertEqual((named(recorded), named(profiled)), ([1], [1]))
        self.assertEqual(profiled["collectives"], {"matched": 6, "unmatched": 0})
        self.assertTrue(events_by_rank(self.merge(self.out / "profiles"))[1])
