"""A recording that outlives its size limit, or its folder."""

import json
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from gpu_rig import GpuCase
from harness import BUILD, DDPTRACE, SECOND, Case, ddptrace, finish, kill_group, report, wait_until

JOB = BUILD / "tests/jobs/mpi_long_run"
LIMITED = {"max_file_mb": 1, "buffer_kb": 131072}
POLITE = {"OMPI_MCA_mpi_yield_when_idle": 1}


def look(folder):
    """The report on a running job; empty while it has no files."""
    done = ddptrace("report", "--format=json", "--hang-after=2", folder, status=None)
    return json.loads(done.stdout or "{}")


def delete_and_await(folder, ranks):
    """Leaves each rank with one new part, which has only what the recorder carried over."""
    old = {path.name for path in folder.glob("*.ddpt")}
    folder.rename(folder.with_suffix(".gone"))
    shutil.rmtree(folder.with_suffix(".gone"))
    wait_until(lambda: len(list(folder.glob("[!.]*.ddpt"))) == ranks)
    assert not old & {path.name for path in folder.glob("*.ddpt")}


def children_of(pid):
    return [int(p) for p in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Weeks(Case):
    def watch(self, name):
        (self.folder / name).touch()
        options = ["--hang-after=4", "--last=1s", "--linger=0.1"]
        options += ["--on-finding", f"cat >>{self.folder / name}"]
        return self.background(DDPTRACE, "watch", *options, self.out)

    def hangs_told(self, name):
        lines = (self.folder / name).read_text().split("\n")[:-1]
        return [e["culprit_ranks"] for e in map(json.loads, lines) if e["event"] == "hang"]

    @pytest.mark.sanitized
    def test_every_step_is_counted_and_a_hang_is_caught_after_the_limit(self):
        steps = 25_000
        command = self.record(JOB, steps, 4096, 4351, 12, 9000, "hang", config=LIMITED)
        watches = [self.watch("early")]
        job = self.background("mpirun", "-n", 2, *command, env=POLITE)
        self.assertEqual(job.stdout.readline(), "hanging\n")
        wait_until(lambda: self.hangs_told("early"))
        watches.append(self.watch("late"))
        wait_until(lambda: self.hangs_told("late"))
        for rank in range(2):
            sizes = [path.stat().st_size for path in self.out.glob(f"*rank{rank}.*")]
            self.assertTrue(2**19 < sum(sizes) <= 2**20, sizes)
        result = look(self.out)
        self.assertEqual(result["hang"]["culprit_ranks"], [1])
        history = result["history"]
        self.assertTrue(9000 < history["detail"]["first_step"] < steps - 2000, history["detail"])
        self.assertEqual(history["detail"]["last_step"], steps - 1)
        (stall,) = [e for e in history["events"] if e["step_ns"] > 1.4e9]
        self.assertEqual((stall["kind"], stall["first_step"], stall["ranks"]), ("stall", 9000, [0]))
        slow = [e for e in history["events"] if e["first_step"] < 4200 < e["last_step"]]
        self.assertIn([1], [event["ranks"] for event in slow], history["events"])

        delete_and_await(self.out, 2)
        wait_until(lambda: look(self.out)["hang"]["stacks"])
        options = ["--once", "--last=1s", "--hang-after=2", "--format=json"]
        glance = json.loads(ddptrace("watch", *options, self.out).stdout)
        self.assertEqual(glance["hang"]["culprit_ranks"], [1])
        recorded = [p for launcher in children_of(job.pid) for p in children_of(launcher)]
        for pid in recorded:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        for pid in recorded:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.assertEqual(job.communicate()[1].count("was deleted or moved"), 2)
        for watch, name in zip(watches, ("early", "late")):
            finish(watch)
            self.assertEqual(self.hangs_told(name), [[1]], name)
        result = report(self.out)
        hang = result["hang"]
        self.assertEqual((hang["sequence"], hang["culprit_ranks"]), (20 * steps, [1]))
        self.assertEqual((hang["entered_ranks"], hang["absent_ranks"]), ([0], [1]))
        self.assert_warns(result, "was deleted or moved")
        counted = 0
        for period in result["history"]["periods"]:
            self.assertEqual(period["first_step"], counted)
            counted += period["count"]
        self.assertEqual(counted, steps)

    @pytest.mark.parallel
    def test_a_folder_that_goes_before_the_rank_joins_is_made_again(self):
        script = f"rm -r {self.out}; exec {JOB} 10 1 0 0 -1"
        self.mpirun(1, "sh", "-c", script, env=POLITE)
        self.assertEqual(report(self.out)["ranks"][0]["steps"], 10)

    @pytest.mark.parallel
    def test_a_folder_that_is_moved_keeps_the_whole_recording(self):
        moved = self.folder / "moved"
        command = self.record(BUILD / "tests/jobs/mpi_loop", "allreduce", 250, 0, 20)
        job = self.background("mpirun", "-n", 1, *command)
        wait_until(lambda: look(self.out).get("ranks", [{}])[0].get("collectives"))
        self.out.rename(moved)
        finish(job)
        (rank,) = report(moved)["ranks"]
        self.assertEqual((rank["collectives"], rank["ended"]), (250, "exit status 0"))
        self.assertFalse(self.out.exists())

    @pytest.mark.parallel
    def test_each_deletion_is_told_and_so_is_a_folder_that_cannot_be_made(self):
        link, target = self.out, self.folder / "disk"
        target.mkdir()
        link.symlink_to(target)
        command = self.record(BUILD / "tests/jobs/mpi_loop", "allreduce", 10**6, 0, 20)
        job = self.background("mpirun", "-n", 1, *command)
        wait_until(lambda: look(self.out).get("ranks", [{}])[0].get("collectives"))
        shutil.rmtree(target)
        self.assertIn("no new file can be made yet", job.stderr.readline())
        link.unlink()
        self.assertIn("goes on in a new file", job.stderr.readline())
        shutil.rmtree(self.out)
        self.assertIn("goes on in a new file", job.stderr.readline())
        job.terminate()
        finish(job, status=None)
        result = report(self.out)
        self.assert_warns(result, "was deleted or moved")
        self.assertGreater(result["history"]["duration_ns"], 3 * SECOND)

    @pytest.mark.parallel
    def test_without_drop_oldest_the_file_still_stops(self):
        config = LIMITED | {"drop_oldest": False}
        self.mpirun(1, JOB, 40_000, 1, 0, 0, -1, config=config)
        (path,) = self.out.glob("*.ddpt")
        self.assertLessEqual(path.stat().st_size, 2**20)
        result = report(self.out)
        self.assertIsNone(result["history"])
        self.assert_warns(result, "were lost", "max_file_mb")


@pytest.mark.parallel
class WeeksOnGpus(GpuCase):
    def assert_hang_outlives_its_records(self, expected, *options, ranks=3):
        def shown():
            hang = look(self.out).get("hang") or {}
            states = [rank["state"] for rank in hang.get("ranks", [])]
            return hang.get("op"), hang.get("culprit_ranks"), states

        options = ("fault=absent", "faulty=1", "fault_step=6", "steps=12", *options)
        processes = self.launch(*options, ranks=ranks, config={"stall_flush_s": 1})
        wait_until(lambda: shown() == expected, describe=shown)
        before = look(self.out)["hang"]
        delete_and_await(self.out, ranks)
        wait_until(lambda: shown() == expected, describe=shown)
        after = look(self.out)["hang"]
        for process in processes:
            kill_group(process)
        for key in ("group", "sequence", "bytes"):
            self.assertEqual(after[key], before[key])
        return after

    def test_a_hang_in_a_collective(self):
        expected = ("allreduce", [1], ["inside", "absent", "inside"])
        hang = self.assert_hang_outlives_its_records(expected, "range=waiting for data")
        self.assertIn('NVTX range "waiting for data"', hang["ranks"][1]["last"])

    def test_a_hang_in_a_graph(self):
        expected = ("allreduce", [1], ["inside", "absent", "inside"])
        hang = self.assert_hang_outlives_its_records(expected, "graph_from=2")
        self.assertIsNotNone(hang["bytes"])  # which only the capture tells

    def test_a_hang_in_a_receive(self):
        expected = ("send_recv", [1], ["inside", "absent"])
        self.assert_hang_outlives_its_records(expected, "pipeline=1", ranks=2)
