"""Runs the commands of the README and the guides, as a reader would, in a copy of examples/.

Each line of a `sh` block runs, and must succeed, unless NOT_RUN gives a reason. A `text` block is
what the command before it prints, but for times and the like. A command with no such block needs an
entry in RESULTS, or `record` in it.
"""

import json
import os
import re
import shutil

import pytest

import flight_dumps
import job_logs
from gpusim import Fault, Job, nsight, simulate
from harness import (
    BUILD,
    ENVIRONMENT,
    ROOT,
    TORCH_PYTHON,
    Case,
    ddptrace,
    finish,
    free_port,
    named,
    report,
    run,
    wait_until,
)

PAGES = ("README.md", "docs/slow.md", "docs/stuck.md", "docs/always-on.md")
NOT_RUN = {
    "pip install .": "make test-wheel runs it",
    "make wheel": "make test-wheel runs it",
    "make demo": ".ci/run runs it",
    "make demo-nccl": ".ci/run runs it",
    "make test": ".ci/run runs it",
    "make install": "test_install.py runs it",
    "srun ddptrace record -o run -- python train.py": "it needs Slurm; see docs/launchers.md",
}
# It needs a PyTorch job as train.py, so it has a test of its own.
TORCHRUN = "ddptrace record -o run -- torchrun --nproc-per-node 2 train.py"

# The exit status, and a pattern for what it prints or, with -o, writes.
RESULTS = {
    "mpirun -n 4 ddptrace doctor -o run": (0, r"stacks +ok(?s:.*)MPI +ok"),
    "ddptrace report run -o run.html": (0, "upload_metrics"),
    "ddptrace merge run -o run.pftrace": (0, "mpi:allreduce"),
    "ddptrace ops run": (0, r"Rank 3(?s:.*)mpi:allreduce .* 40 "),
    "ddptrace report tb_logs/": (0, "^Rank 2 .*holds up the job"),
    "ddptrace report job.sqlite": (0, "^Rank 2 .*holds up the job"),
    "kill $!": (0, "^$"),
    "ddptrace report --fail-on hang,crash fixed": (0, "4 of 4 ranks, 20 collectives matched"),
    "ddptrace report slurm-4711.out": (0, "^The job (hung|may have been stuck)(?s:.*)[Rr]ank 2"),
    "ddptrace report dumps.zip": (0, "because of rank 2"),
    "ddptrace report --last 10m run": (0, r"train.py:\d+ upload_metrics"),
    "ddptrace report --fail-on finding,hang,crash run": (4, "^Rank 0 .*holds up the job"),
}

FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```\n")
VARYING = (
    r"\d{4}-\d\d-\d\dT[\d:]+Z",
    r"\b[\d.]+( [mun]?s\b|%)",
    r"(?<=run )[0-9a-f]{8}",
    r"\d+ of \d+ steps",
    r"\((rank \d+: )?[\w.-]+(, pid \d+)?\)",  # the host
    r"Ruled out: .*",
)


def commands_of(page):
    """Each command, with the output that the page shows for it or None."""
    commands = []
    for language, block in FENCE.findall((ROOT / page).read_text()):
        if language == "sh":
            commands += [[re.sub(r" +# .*", "", line), None] for line in block.splitlines()]
        else:
            assert language == "text", f"{page} has a block that is neither sh nor text"
            commands[-1][1] = block
    return commands


def prose_of(page):
    return FENCE.sub("", (ROOT / page).read_text())


def steady(text):
    return " ".join(re.sub("|".join(VARYING), "_", text).split())


def missing_lines(shown, printed):
    """Sentence by sentence, since other figures break the lines in other places."""
    sentences = re.split(r"(?<=[.:])\n", shown)
    return [each for each in sentences if steady(each) not in steady(printed)]


def write_traces_logs_and_dumps(folder):
    slow = simulate(Job(layers=4, faults=[Fault(2, "compute")]))
    slow.write(folder / "tb_logs")
    nsight.export_of(slow, range(slow.job.ranks)).save(folder / "job.sqlite")
    log = job_logs.Job().times_out((0, 1, 3)).is_asked_to_dump([2], enqueued=6)
    (folder / "slurm-4711.out").write_text(log.text())
    stuck = flight_dumps.Job(flight_dumps.data_parallel(), frozen={2: 10})
    dumps = flight_dumps.write(stuck.run().dumps(), folder / "dumps")
    shutil.make_archive(str(dumps), "zip", dumps)


class Guides(Case):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "examples", self.folder, dirs_exist_ok=True)
        programs = self.folder / "bin"
        programs.mkdir()
        python = run(ROOT / "scripts/python-with-mpi4py").stdout.strip()
        for name, words in (
            ("python", python),
            ("torchrun", f"{TORCH_PYTHON} -m torch.distributed.run"),
        ):
            (programs / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (programs / name).chmod(0o755)
        self.environment = {
            "PATH": os.pathsep.join([str(programs), str(BUILD / "bin"), ENVIRONMENT["PATH"]]),
            "PYTHONPATH": ROOT / "python",
            "PYTHONDONTWRITEBYTECODE": 1,
            "PET_MASTER_PORT": free_port(),
        }
        self.job = None

    def start(self, command):
        command = re.sub(r"--listen \d+", "--listen 0", command)
        if "$!" in command:
            command = command.replace("$!", str(self.job.pid))
        return self.background("bash", "-c", command, cwd=self.folder, env=self.environment)

    def check(self, command, shown):
        if command.endswith(" &"):
            self.job = self.start("exec " + command.removesuffix(" &"))
            return
        if self.job and self.job.poll() is None and command.startswith("ddptrace report") and shown:
            # The reader comes back when the job has got that far.
            wait_until(lambda: "hangs" in finish(self.start(command), None).stdout)
        status, pattern = RESULTS.get(command, (0, None))
        printed = finish(self.start(command), status).stdout
        if "kill $!" in command:
            finish(self.job, None)
        if shown:
            self.assertEqual(missing_lines(shown, printed), [], f"{command} printed:\n{printed}")
        elif pattern:
            target = re.search(r" -o (\S+\.\w+)", command)
            written = target and (self.folder / target[1]).read_text(errors="replace")
            self.assertRegex(written or printed, pattern, command)
        else:
            target = re.search(r"ddptrace record .*?-o (\S+)", command)
            self.assertTrue(target, f"RESULTS does not say what to expect of: {command}")
            self.assertEqual(len(report(self.folder / target[1])["ranks"]), 4)

    def follow(self, page):
        for command, shown in commands_of(page):
            if command not in NOT_RUN and command != TORCHRUN:
                self.check(command, shown)

    def test_the_readme(self):
        self.follow("README.md")
        self.assertEqual(report(self.out)["findings"][0]["cause"], "host")

    def test_my_job_is_slow(self):
        write_traces_logs_and_dumps(self.folder)
        self.follow("docs/slow.md")

    def test_my_job_hangs(self):
        write_traces_logs_and_dumps(self.folder)
        self.follow("docs/stuck.md")
        self.assertEqual(report(self.out)["hang"]["culprit_ranks"], [2])

    def test_always_on(self):
        self.follow("docs/always-on.md")
        alerts = map(json.loads, (self.folder / "alerts.jsonl").read_text().splitlines())
        self.assertIn(("slow_rank", [0]), [(each["kind"], each["ranks"]) for each in alerts])

    def test_torchrun(self):
        job = (ROOT / "examples/torch_train.py").read_text()
        (self.folder / "train.py").write_text(job.replace("default=-1", "default=1"))
        finish(self.start(TORCHRUN))
        self.assertEqual(named(report(self.out)), [1])


@pytest.mark.parallel
class NothingEscapes(Case):
    def test_all_commands_are_in_blocks_or_listed(self):
        found = set()
        for page in PAGES:
            self.assertNotRegex(prose_of(page), r"\n\n {4}", f"{page}: use a fenced block")
            inline = set(re.findall(r"`((?:make|pip|apt) [^`]+)`", prose_of(page)))
            self.assertEqual(inline - set(NOT_RUN), set(), page)
            found |= inline | {command for command, _ in commands_of(page)}
        self.assertEqual({*NOT_RUN, *RESULTS, TORCHRUN} - found, set(), "no page has these")

    def test_options_in_the_prose_exist(self):
        commands = re.findall(r"(?m)^  ([a-z]+)  +[a-z]", ddptrace("--help").stdout)
        helps = "".join(ddptrace(command, "--help").stdout for command in commands)
        for page in PAGES:
            for option in re.findall(r"`(--[a-z-]+)", prose_of(page)):
                self.assertRegex(helps, rf"(?m)^  (-., )?{option}\b", page)
