"""Runs the commands of docs/launchers.md under the real launchers and frameworks."""

import os
import re
import shutil
import textwrap
from pathlib import Path

import hosts
from harness import BUILD, ENVIRONMENT, ROOT, Case, column, finish, named, report, run

HERE = Path(__file__).parent
FRAMEWORKS = (ROOT / os.environ.get("DDPTRACE_FRAMEWORKS", "build/frameworks")).resolve()
STEPS = 16
# When the first process of these namespaces ends, the kernel ends every daemon in them.
APART = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--ipc"]
SLURM = f"{HERE / 'one-node-slurm'}\n"


def recipe(section, word=""):
    """The first block of that section that has the word, for 2 ranks in place of 8."""
    text = (ROOT / "docs/launchers.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"\n\n((?:    .*\n)+)", "\n" + text.replace("\n\n", "\n\n\n"))
    return re.sub(r"\b8\b", "2", textwrap.dedent(next(b for b in blocks if word in b)))


def line_of(text):
    lines = (HERE / "jobs/common.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


class Recipe(Case):
    job = "torch"

    def setUp(self):
        super().setUp()
        if run(*APART, "--net", "true", status=None).returncode:
            self.skipTest("namespaces need root")
        # Short, for the paths of sockets, and open to all on the way down, for munged.
        self.folder = Path(run("mktemp", "-d", "/tmp/ddptrace-XXXXXX").stdout.strip())
        self.addCleanup(shutil.rmtree, self.folder)
        self.out = self.folder / "run"
        shutil.copy(HERE / "jobs/common.py", self.folder)
        shutil.copy(HERE / f"jobs/with_{self.job}.py", self.folder / "train.py")
        torchrun = self.folder / "torchrun"
        torchrun.write_text('#!/bin/sh\nexec python -m torch.distributed.run "$@"\n')
        torchrun.chmod(0o755)
        self.env = {
            "PATH": f"{BUILD}/bin:{self.folder}:{FRAMEWORKS}/bin:{ENVIRONMENT['PATH']}",
            "HOME": self.folder,
            "TMPDIR": self.folder,
            "SLURM_CONF": self.folder / "slurm/slurm.conf",
            "HF_HUB_OFFLINE": 1,
        }

    def play(self, script, status=0, **env):
        shutil.rmtree(self.out, ignore_errors=True)
        script = f"hostname localhost; ip link set lo up\n{script}\nexit"
        command = [*APART, "--net", "bash", "-ec", script]
        return run(*command, cwd=self.folder, env=self.env | env, status=status)

    def check_slow_line(self, ranks=2):
        result = report(self.out)
        self.assertEqual((result["crash"], result["warnings"]), (None, []))
        self.assertEqual(column(result, "steps"), [STEPS] * ranks)
        self.assertEqual(column(result, "ended"), ["exit status 0"] * ranks)
        self.assertEqual(len(list(self.out.glob("*.ddpt"))), ranks)
        self.assertEqual(named(result), [ranks - 1])
        where = result["findings"][0]["where"]
        self.assertEqual((where["function"], where["line"]), ("log_metrics", line_of("slow line")))
        return result

    def slow(self, script, ranks=2, **env):
        self.play(script, **env)
        self.check_slow_line(ranks)

    def crash(self, script, **env):
        self.play(script, status=1, FAIL=1, **env)
        crash = report(self.out)["crash"]
        self.assertEqual((crash["rank"], crash["exception"]), (1, "ValueError"))


class Mpirun(Recipe):
    def test_open_mpi(self):
        self.slow(recipe("mpirun"))

    def test_mpich(self):
        if not shutil.which("mpiexec.mpich"):
            self.skipTest("MPICH is not installed")
        self.slow(recipe("mpirun").replace("mpirun", "mpiexec.mpich"))

    def test_crash(self):
        self.crash(recipe("mpirun"))


class Torchrun(Recipe):
    def test_slow(self):
        self.slow(recipe("torchrun"))

    def test_crash(self):
        self.crash(recipe("torchrun"))


class Slurm(Recipe):
    def test_srun(self):
        self.slow(SLURM + recipe("Slurm"))

    def test_crash(self):
        self.crash(SLURM + recipe("Slurm"))

    def test_sbatch_with_torchrun(self):
        script = recipe("Slurm", "SBATCH").replace("--nodes=2 --ntasks-per-node=1", "--ntasks=2")
        (self.folder / "job.sh").write_text(script)
        self.slow(SLURM + "sbatch --wait job.sh || { cat slurm-*.out; false; }", ranks=4)

    def test_scancel(self):
        script = (self.folder / "common.py").read_text()
        script = script.replace("make_loader()", "make_loader(1000)")
        script = script.replace(
            "zero_grad()\n", "zero_grad()\n        open(f'at{step}', 'w').close()\n"
        )
        (self.folder / "common.py").write_text(script)
        cancel = f"& until [ -e at{STEPS} ]; do sleep 0.1; done; scancel 1; wait $!"
        self.play(SLURM + recipe("Slurm").strip() + cancel, status=143)
        result = report(self.out)
        self.assertEqual((named(result), result["crash"]), ([1], None))
        self.assertEqual(column(result, "ended"), ["killed by signal 15"] * 2)


class Kubernetes(Recipe):
    def in_pods(self, word, variables):
        """With no cluster: a pod is a set of namespaces, whose first process is the command."""
        words = re.search(r"command: \[(.*?)\]", recipe("Kubernetes", word), re.S)[1]
        words = words.replace("/shared/run", "run").replace("train-0.train", hosts.address(0))
        with hosts.two_hosts() as on:
            pods = []
            for index in range(2):
                command = words.replace("$(JOB_COMPLETION_INDEX)", str(index)).replace(",", " ")
                script = f"hostname train-{index}; exec {' '.join(command.split())}"
                env = self.env | variables(index) | {"GLOO_SOCKET_IFNAME": "wire"}
                pod = [*on[index], *APART, "sh", "-ec", script]
                pods.append(self.background(*pod, cwd=self.folder, env=env))
            for pod in pods:
                finish(pod)

    def test_an_indexed_job(self):
        self.in_pods("Indexed", lambda index: {"JOB_COMPLETION_INDEX": index})
        hosts_seen = column(self.check_slow_line(4), "host")
        self.assertEqual(hosts_seen, ["train-0", "train-0", "train-1", "train-1"])

    def test_a_pytorchjob(self):
        master = {"MASTER_ADDR": hosts.address(0), "MASTER_PORT": 23456, "WORLD_SIZE": 2}
        self.in_pods("python,", lambda index: master | {"RANK": index})
        self.check_slow_line()


class Accelerate(Recipe):
    job = "accelerate"

    def test_its_launcher(self):
        self.slow(recipe("Accelerate"))

    def test_mpirun(self):
        self.slow(recipe("mpirun"))

    def test_crash(self):
        self.crash(recipe("Accelerate"))

    def test_alone_it_does_not_turn_distributed(self):
        script = "import accelerate; print(accelerate.Accelerator(cpu=True).distributed_type.name)"
        self.assertEqual(self.play(f"ddptrace record -- python -c '{script}'").stdout, "NO\n")


class Lightning(Recipe):
    job = "lightning"

    def test_its_subprocesses(self):
        self.slow(recipe("Lightning"))

    def test_spawn(self):
        self.slow(recipe("Lightning"), STRATEGY="ddp_spawn")

    def test_srun(self):
        self.slow(SLURM + recipe("Lightning", "srun"))

    def test_record_before_srun_gets_the_ranks_of_its_node(self):
        self.slow(SLURM + "ddptrace record -o run -- srun --ntasks-per-node 2 python train.py")

    def test_torchrun(self):
        self.slow(recipe("torchrun"))

    def test_crash(self):
        self.crash(recipe("Lightning"))


class DeepSpeed(Recipe):
    job = "deepspeed"

    def setUp(self):
        super().setUp()
        # It compiles an operator on its first run, which takes over a minute.
        self.env |= {"DS_ACCELERATOR": "cpu", "TORCH_EXTENSIONS_DIR": FRAMEWORKS / "extensions"}

    def test_zero_1(self):
        self.slow(recipe("DeepSpeed"), STAGE=1)

    def test_zero_2(self):
        self.slow(recipe("DeepSpeed"), STAGE=2)

    def test_zero_3(self):
        self.slow(recipe("DeepSpeed"), STAGE=3)

    def test_a_hostfile_and_no_zero(self):
        (self.folder / "hosts").write_text("localhost slots=2\n")
        no_ssh = "--no_ssh_check --master_addr 127.0.0.1 --hostfile"
        self.slow(recipe("DeepSpeed", "hostfile").replace("--hostfile", no_ssh), STAGE=0)

    def test_crash(self):
        self.crash(recipe("DeepSpeed"))


class Ray(Recipe):
    job = "ray"

    def setUp(self):
        super().setUp()
        self.env |= {"RAY_USAGE_STATS_ENABLED": 0, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
        # Without this file Ray asks the clouds' metadata servers where it is, usage stats or not.
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

    def on_a_running_cluster(self):
        config = recipe("Ray", "RunConfig").replace("/shared/run", str(self.out))
        script = self.folder / "train.py"
        script.write_text(script.read_text().replace("run_config = RunConfig()\n", config))
        return """
            ray get-auth-token --generate >/dev/null
            ray start --head --num-cpus 3 --include-dashboard false --object-store-memory 104857600
            trap 'while pgrep -x ddp-recorder; do sleep 0.1; done' EXIT
            RAY_ADDRESS=auto python train.py
        """

    def test_its_own_cluster(self):
        self.slow(recipe("Ray"))

    def test_v1(self):
        self.slow(recipe("Ray"), RAY_TRAIN_V2_ENABLED=0)

    def test_a_running_cluster(self):
        self.slow(self.on_a_running_cluster())

    def test_crash(self):
        self.crash(recipe("Ray"))

    def test_crash_on_a_running_cluster(self):
        self.crash(self.on_a_running_cluster())
