"""report and merge under mpirun."""

import gzip
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from gpusim import plain_job, simulate, slow
from harness import DDPTRACE, ROOT, Case, ddptrace, finish, named, run

JSON = ["report", "--format", "json"]


@pytest.mark.parallel
@pytest.mark.sanitized
class Sharded(Case):
    def setUp(self):
        super().setUp()
        self.job = plain_job(ranks=6, delay=slow(4))
        simulate(self.job).write(self.out)

    def on_nodes(self, *arguments):
        """Each process has a folder of its own under the same name, as a node's disk is."""
        words = []
        for node in sorted(self.folder.glob("node*")):
            words += [":", "-n", 1, "--wdir", node, DDPTRACE, *arguments]
        return ["mpirun", *words[1:]]

    def spread(self, *shares):
        for number, names in enumerate(shares):
            (self.folder / f"node{number}").mkdir()
            for name in names:
                target = self.folder / f"node{number}" / "run"
                target.mkdir(exist_ok=True)
                shutil.copy(self.out / name, target)

    def assert_like_one_process(self, launch):
        one = ddptrace(*JSON, "run", cwd=self.folder)
        many = run(*launch(*JSON, "run"), cwd=self.folder)
        self.assertEqual((many.stdout, many.stderr), (one.stdout, one.stderr))
        for suffix in ("json.gz", "pftrace"):
            targets = [self.folder / f"{name}.{suffix}" for name in ("one", "many")]
            ddptrace("merge", "run", "-o", targets[0], cwd=self.folder)
            run(*launch("merge", "run", "-o", targets[1]), cwd=self.folder)
            one_bytes, many_bytes = (target.read_bytes() for target in targets)
            same = len(os.path.commonprefix([one_bytes, many_bytes]))
            self.assertTrue(one_bytes == many_bytes, f"the {suffix} files differ from byte {same}")
        return json.loads(many.stdout)

    def test_a_shared_folder_with_a_bad_file(self):
        (self.out / "rank1.json").write_text("no trace")
        for count in (2, 8):
            result = self.assert_like_one_process(
                lambda *words, count=count: ["mpirun", "-n", count, DDPTRACE, *words]
            )
            self.assertEqual((named(result), result["missing_ranks"]), ([4], [1]))
            self.assert_warns(result, "rank1.json")

    def test_archives_copies_and_standard_input(self):
        def launch(*words):
            return ["mpirun", "-n", 3, DDPTRACE, *words]

        archive = Path(shutil.make_archive(self.folder / "all", "xztar", self.out))
        shutil.copy(archive, self.out)
        (self.out / "rank4.json").unlink()
        result = self.assert_like_one_process(launch)
        self.assertEqual(named(result), [4])
        self.assert_warns(result, "all.tar.xz/rank0.json (a copy of")
        with archive.open("rb") as data:
            self.assertEqual(named(json.loads(run(*launch(*JSON, "-"), stdin=data).stdout)), [4])

    def test_each_process_reads_its_own_disk(self):
        self.spread([], *([f"rank{rank}.json" for rank in range(at, 6, 2)] for at in (1, 0)))
        self.assertEqual(named(self.assert_like_one_process(self.on_nodes)), [4])

    def test_rank_files_on_their_own_disks(self):
        shutil.rmtree(self.out)
        shutil.copytree(ROOT / "tests/data/format-1-gpu", self.out)
        self.spread(*([path.name] for path in sorted(self.out.iterdir(), reverse=True)))
        self.assertEqual(self.assert_like_one_process(self.on_nodes)["verdict"], "hang")

    def test_one_name_for_a_different_file_on_each_node(self):
        self.spread(*([f"rank{rank}.json"] for rank in range(6)))
        for path in self.folder.glob("node*/run/*"):
            path.rename(path.with_name("trace.json"))
        result = json.loads(run(*self.on_nodes(*JSON, "run")).stdout)
        self.assertEqual((named(result), result["missing_ranks"]), ([4], []))

    def test_windows_of_one_rank_on_two_nodes(self):
        for node, steps in enumerate((range(4), range(6, 10))):
            self.job.windows = dict.fromkeys(range(6), steps)
            simulate(self.job).write(self.folder / f"node{node}" / "run" / str(node))
        self.assertEqual(named(json.loads(run(*self.on_nodes(*JSON, "run")).stdout)), [4])
        result = run(*self.on_nodes("merge", "run", "-o", "a.json"), status=1)
        self.assertIn("no process sees both", result.stderr)

    def test_errors_are_told_once_with_their_status(self):
        launch = ["mpirun", "-n", 3, DDPTRACE]
        result = run(*launch, "report", self.folder / "absent", status=1)
        self.assertEqual(result.stderr.count("absent: No such file"), 1)
        run(*launch, "report", "--fail-on-straggler", self.out, status=3)
        result = run(*launch, "merge", self.out, "-o", "/dev/full", status=1)
        self.assertIn("No space left", result.stderr)

    def test_a_job_script_that_calls_it_from_one_rank(self):
        expected = ddptrace("report", self.out).stdout
        call = f"{DDPTRACE} report {self.out}"
        for script in (f"{call}; true", f"exec {call}", f"{call} --no-mpi"):
            only_first = f"if [ $OMPI_COMM_WORLD_RANK = 0 ]; then {script}; fi"
            self.assertEqual(run("mpirun", "-n", 2, "sh", "-c", only_first).stdout, expected)
        recorded = self.record(
            "sh", "-c", only_first.replace("--no-mpi", ""), out=self.folder / "r"
        )
        self.assertEqual(run("mpirun", "-n", 2, *recorded).stdout, expected)

    def test_the_flags_overrule_the_guess(self):
        def reports(*command):
            return run("mpirun", "-n", 2, *command, self.out).stdout.count("holds up the job")

        self.assertEqual(reports(DDPTRACE, "report", "--no-mpi"), 2)
        self.assertEqual(reports("env", "A=1", "nice", DDPTRACE, "report"), 1)
        script = ["env", "sh", "-c", 'exec "$0" "$@"', DDPTRACE, "report"]
        self.assertEqual((reports(*script), reports(*script, "--mpi")), (2, 1))

    def test_different_commands_are_not_taken_for_one(self):
        first, second = ([DDPTRACE, "report", self.out, "-o", self.folder / n] for n in "ab")
        result = run("mpirun", "-n", 1, *first, ":", "-n", 1, *second, status=1)
        self.assertIn("different commands", result.stderr)

    def test_copies_on_several_nodes_count_once(self):
        names = [f"rank{rank}.json" for rank in range(6)]
        self.spread(names, names[2:])
        os.utime(self.folder / "node1/run/rank2.json", (1, 1))
        self.assert_like_one_process(self.on_nodes)

    def test_an_early_copy_of_a_rank_file_is_passed_over(self):
        shutil.rmtree(self.out)
        shutil.copytree(ROOT / "tests/data/format-1", self.out)
        names = sorted(path.name for path in self.out.iterdir())
        self.spread(names, names)
        for node, name in enumerate(names):
            os.truncate(self.folder / f"node{node}" / "run" / name, 700)
        self.assertEqual(named(self.assert_like_one_process(self.on_nodes)), [1])

    def test_a_process_that_dies_or_freezes(self):
        """The output is more than a pipe holds, so the second process is still at work."""
        events = [{"ph": "i", "name": "n" * 2000, "pid": 1, "tid": 1, "ts": 1}] * 20_000
        self.out = self.folder / "long"
        self.out.mkdir()
        for rank in range(2):
            (self.out / f"rank{rank}.json.gz").write_bytes(
                gzip.compress(json.dumps(events).encode())
            )
        pipe, pid_file = self.folder / "pipe.json", self.folder / "pid"
        os.mkfifo(pipe)
        script = f"echo $$ > {pid_file}$OMPI_COMM_WORLD_RANK; exec {DDPTRACE} merge --mpi"
        script += f" {self.out} -o {pipe}"
        for sent, message in ((signal.SIGKILL, "signal 9"), (signal.SIGSTOP, "no sign of life")):
            process = self.background(
                "mpirun", "-n", 2, "sh", "-c", script, env={"DDPTRACE_MPI_TIMEOUT": 10}
            )
            with open(pipe, "rb") as stream:
                stream.read(100_000)
                os.kill(int(Path(f"{pid_file}1").read_text()), sent)
                stream.read()
            result = finish(process, status=None)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stdout + result.stderr)
