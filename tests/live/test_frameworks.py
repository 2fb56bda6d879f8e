"""What frameworks and containers do to a recording, imitated. tests/launchers has the real ones."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import (
    JOBS,
    TORCH_PYTHON,
    Case,
    column,
    finish,
    free_port,
    named,
    report,
    run,
)

STAND_INS = {
    "lightning_fabric": "",
    "accelerate/state": "class PartialState: pass",
    "ray/train/v2/_internal/execution/worker_group/thread_runner": """
import contextlib, threading
class ThreadRunner:
    def run(self, target):
        def catching():
            with contextlib.suppress(Exception):
                target()
        thread = threading.Thread(target=catching)
        thread.start()
        thread.join()
""",
}
RUNNER = "from ray.train.v2._internal.execution.worker_group.thread_runner import ThreadRunner"
LIGHTNING = "import lightning_fabric"


class WithStandIns(Case):
    def setUp(self):
        super().setUp()
        self.env = {"PYTHONPATH": self.folder}
        for name, text in STAND_INS.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / f"{name}.py").write_text(text)


@pytest.mark.parallel
class MadeUpRanks(WithStandIns):
    def seen(self, script, between="", **before):
        """RANK, WORLD_SIZE and LOCAL_RANK, if a launcher under `record` has set `between`."""
        show = (
            "import os; print(*(os.getenv(n, '-') for n in ('RANK', 'WORLD_SIZE', 'LOCAL_RANK')))"
        )
        command = self.record("env", *between.split(), sys.executable, "-c", f"{script}\n{show}")
        return run(*command, env=self.env | before).stdout.strip()

    def test_lightning_gets_none(self):
        self.assertEqual(self.seen(LIGHTNING), "- - -")
        self.assertEqual(self.seen(LIGHTNING, "WORLD_SIZE=16 NODE_RANK=1"), "- 16 -")

    def test_those_of_a_launcher_stay_though_they_look_the_same(self):
        self.assertEqual(self.seen(LIGHTNING, "TORCHELASTIC_RUN_ID=x"), "0 1 0")
        self.assertEqual(self.seen(LIGHTNING, "CROSS_SIZE=1"), "0 1 0")
        self.assertEqual(self.seen(LIGHTNING, "RANK=0 WORLD_SIZE=2"), "0 2 0")
        self.assertEqual(self.seen(LIGHTNING, "RANK=8 WORLD_SIZE=16 NODE_RANK=1"), "8 16 0")

    def test_those_that_were_given_stay(self):
        self.assertEqual(self.seen(LIGHTNING, RANK=0, WORLD_SIZE=1), "0 1 -")

    def test_accelerate_gets_none_once_it_is_used(self):
        self.assertEqual(self.seen("import accelerate.state"), "0 1 0")
        self.assertEqual(self.seen("import accelerate.state as a; a.PartialState()"), "- - -")

    def test_accelerate_keeps_those_of_a_script_that_joins_by_itself(self):
        for size in (1, 4):
            own = f"RANK='0', LOCAL_RANK='0', WORLD_SIZE='{size}', MASTER_PORT='9'"
            script = f"import os, accelerate.state as a; os.environ.update({own}); a.PartialState()"
            self.assertEqual(self.seen(script), f"0 {size} 0")

    def test_a_wrappers_ranks_keep_their_one_gpu_and_lose_an_address_that_is_wrong(self):
        srun = "SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1"
        self.assertEqual(self.seen("", f"{srun} CUDA_VISIBLE_DEVICES=1"), "3 4 0")
        show = "import os; print(os.getenv('MASTER_ADDR'))"
        for nodes, address in ((1, "127.0.0.1"), (2, "None")):
            seen = self.seen(show, f"{srun} SLURM_STEP_NUM_NODES={nodes}")
            self.assertEqual(seen, f"{address}\n3 4 1")

    def test_ranks_that_a_wrapper_starts_are_not_all_rank_0(self):
        srun = "SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1"
        self.assertEqual(self.seen("", srun), "3 4 1")
        self.assertEqual(self.seen("", "PMI_RANK=1 PMI_SIZE=2"), "1 2 -")


class TrainingThread(WithStandIns):
    def test_its_steps_its_line_and_its_end_are_the_ranks(self):
        job = self.record(TORCH_PYTHON, JOBS / "torch_like_frameworks.py")
        env = self.env | {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        for rank in [self.background(*job, env=env | {"RANK": rank}) for rank in range(2)]:
            finish(rank, status=1)
        result = report(self.out)
        self.assertEqual((result["crash"], result["warnings"], named(result)), (None, [], [1]))
        self.assertEqual(column(result, "steps"), [14, 14])
        self.assertEqual(result["findings"][0]["where"]["function"], "log_metrics")

    @pytest.mark.parallel
    def test_ray_without_pytorch_keeps_an_uncaught_exception(self):
        job = self.record(sys.executable, "-c", f"{RUNNER}\nraise KeyError(1)")
        self.assertNotIn("PyTorch was imported", run(*job, env=self.env, status=1).stderr)
        self.assertIn("KeyError", report(self.out)["summary"])

    @pytest.mark.parallel
    def test_an_exception_that_ray_catches_is_the_crash(self):
        script = f"{RUNNER}\nimport os\nThreadRunner().run(lambda: 1 / 0)\nos._exit(1)"
        run(*self.record(sys.executable, "-c", script), env=self.env, status=1)
        self.assertEqual(report(self.out)["crash"]["exception"], "ZeroDivisionError")


@pytest.mark.parallel
class OtherProcesses(Case):
    def test_a_rank_may_end_just_after_the_one_that_started_it(self):
        """As under Lightning."""
        script = """if True:
            import ctypes, os, time
            joined, gone = os.pipe(), os.pipe()
            rank = int(os.fork() == 0)
            ctypes.CDLL(None).ddptrace_join(rank, 2)
            if rank == 0:
                os.read(joined[0], 1)
            else:
                os.close(gone[1])
                os.write(joined[1], b".")
                os.read(gone[0], 1)
                time.sleep(0.5)
        """
        run(*self.record(sys.executable, "-c", script))
        self.assertEqual(column(report(self.out), "ended"), ["exit status 0"] * 2)

    def test_a_command_whose_ranks_a_daemon_starts_is_no_rank(self):
        """As srun. Here the ranks get their variables through a pipe, and this test starts them."""
        script = 'echo "$DDPTRACE_CHANNEL"; echo "$LD_PRELOAD"; cat'
        command = self.background(*self.record("sh", "-c", script), stdin=-1)
        env = {name: command.stdout.readline()[:-1] for name in ("DDPTRACE_CHANNEL", "LD_PRELOAD")}
        for rank in range(2):
            join = f"import ctypes; ctypes.CDLL(None).ddptrace_join({rank}, 2)"
            run(sys.executable, "-c", join, env=env)
        finish(command, stdin="")
        self.assertEqual(len(list(self.out.glob("*.ddpt"))), 2)


@pytest.mark.parallel
@pytest.mark.sanitized
class FirstProcess(Case):
    CONTAINER = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")

    def setUp(self):
        super().setUp()
        if run(*self.CONTAINER, "true", status=None).returncode:
            self.skipTest("a pid namespace needs root")

    def test_it_reaps_orphans(self):
        script = "orphan=$(sleep 0.1 & echo $!); while [ -e /proc/$orphan ]; do sleep 0.05; done"
        run(*self.CONTAINER, *self.record("sh", "-c", f"{script}; exit 7"), status=7)

    def test_it_passes_sigterm_on(self):
        pod = self.background(*self.CONTAINER, *self.record("sh", "-c", "echo; exec sleep 600"))
        pod.stdout.readline()
        os.kill(int(Path(f"/proc/{pod.pid}/task/{pod.pid}/children").read_text()), signal.SIGTERM)
        finish(pod, status=128 + signal.SIGTERM)
        self.assertEqual(column(report(self.out), "ended"), ["killed by signal 15"])
