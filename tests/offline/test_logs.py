"""Job logs: which call timed out, who never came, and what failed first."""

import gzip
import json
import random
from datetime import datetime, timedelta

from harness import SECOND, Case, ddptrace, report
from job_logs import LABELS, LOST_PEER, RELEASES, START, TIMEOUT, Job

OTHERS = (0, 1, 3)
WORLD = range(4)


def blame(result):
    """Culprits, leads, and the rank that crashed."""
    hang = result["hang"] or result["waiting"] or {"culprit_ranks": [], "suspect_ranks": []}
    return hang["culprit_ranks"], hang["suspect_ranks"], result["crash"] and result["crash"]["rank"]


class LogCase(Case):
    def write(self, text, name="job.log"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def read(self, job, label="none"):
        result = report(self.write(job if isinstance(job, str) else job.text(LABELS[label])))
        self.assertIn(result["verdict"], ("hang", "inconclusive"))
        return result

    def assert_blames(self, job, culprits=(), leads=(), crash=None, label="none"):
        result = self.read(job, label)
        self.assertEqual(blame(result), (list(culprits), list(leads), crash), result["summary"])
        return result


class Hangs(LogCase):
    def test_a_silent_rank_is_a_lead_in_every_release(self):
        for release in RELEASES:
            with self.subTest(release):
                hang = self.assert_blames(Job(release).times_out(OTHERS), leads=[2])["hang"]
                self.assertEqual((hang["op"], hang["sequence"]), ("allreduce", 7))
                self.assertEqual((hang["entered_ranks"], hang["unknown_ranks"]), ([0, 1, 3], [2]))
                self.assertEqual(hang["waited_ns"] // SECOND, TIMEOUT)

    def test_a_silent_last_rank_is_known_by_its_label(self):
        for label in ("srun", "mpirun", "mpich"):
            job = Job().say(3, "step 10 loss 1.2").times_out((0, 1, 2))
            self.assert_blames(job, leads=[3], label=label)

    def test_a_local_label_gives_the_rank_of_a_traceback(self):
        job = Job(2).raises(5, "torch.cuda.OutOfMemoryError: no room").times_out((4, 6, 7))
        result = report(self.write(job.text(lambda rank: f"[default{rank - 4}]:")))
        self.assertEqual(blame(result), ([5], [], 5))

    def test_a_hole_in_a_log_is_told(self):
        text = Job().say(2, "step 9 " * 20, "step 10").times_out(OTHERS).text()
        result = self.read(text.replace("step 10", "\0" * 50))
        self.assert_warns(result, "job.log:2", "zero bytes")

    def test_it_says_what_to_set_and_where_the_ranks_stood(self):
        result = self.read(Job().times_out(OTHERS))
        for words in ("a lead, not a verdict", "TORCH_NCCL_DUMP_ON_TIMEOUT=1", "ddptrace record"):
            self.assertIn(words, result["summary"])
        (stack,) = result["hang"]["stacks"]
        self.assertEqual((stack["ranks"], stack["where"]["line"]), ([0, 1, 3], 41))
        self.assertEqual(result["warnings"], [])

    def test_a_rank_that_says_it_never_came_is_the_culprit(self):
        for release in (4, 5, 6):
            job = Job(release).times_out([0]).is_asked_to_dump([2], 6)
            job.is_asked_to_dump([0, 1, 3], 9, 6)
            hang = self.assert_blames(job, [2])["hang"]
            self.assertEqual((hang["absent_ranks"], hang["entered_ranks"]), ([2], [0, 1, 3]))
        self.assert_blames(Job().times_out(OTHERS, seq=1).is_asked_to_dump([2], -1), [2])

    def test_the_size_of_the_job_shows_silent_last_ranks(self):
        for line in (
            "world_size=6",
            "  global_world_sizes=[6, 6]",
            "Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/6",
            "[rank5]: loading",
            "n0:7:9 [0] NCCL INFO comm 0x5 rank 0 nranks 6 cudaDev 0 - Init COMPLETE",
        ):
            self.assert_blames(Job().say(0, line).times_out(WORLD), leads=[4, 5])
        self.assert_blames(Job().say(0, "local_world_size=6").times_out(WORLD))
        gathers = Job().times_out(WORLD, op="_ALLGATHER_BASE", sizes=(10, 50))
        self.assertNotIn("how many ranks", self.assert_blames(gathers, leads=[4])["summary"])
        self.assert_blames(Job().times_out([0, 1, 2]).torchrun_ends(0, -6, WORLD), leads=[3])

    def test_nccl_tells_where_a_silent_rank_ran(self):
        job = Job().say(2, "node7:4242:4300 [2] NCCL INFO comm 0x5 rank 2 nranks 4 cudaDev 2")
        result = self.assert_blames(job.times_out(OTHERS), leads=[2], label="srun")
        self.assertIn("Rank 2 (node7, pid 4242)", result["summary"])

    def test_all_entered(self):
        result = self.assert_blames(Job().say(0, "world size: 4").times_out(WORLD))
        self.assertIn("suspect the network", result["summary"])
        self.assertIn("Any above 3", self.assert_blames(Job().times_out(WORLD))["summary"])

    def test_the_odd_one_is_a_lead_when_all_wait(self):
        for odd in ({"seq": 6}, {"seq": 8}, {"enqueued": 7}):
            job = Job().times_out(OTHERS, enqueued=12).times_out([2], **{"enqueued": 12} | odd)
            self.assert_blames(job, leads=[2])
        self.assert_blames(Job().times_out(OTHERS).times_out([2], at=2 * TIMEOUT + 30), leads=[2])

    def test_a_rank_that_waits_in_another_call(self):
        self.assert_blames(Job().times_out(OTHERS).times_out([2], 3, "RECV"), leads=[2])
        job = Job().times_out(range(6)).times_out([6, 7], name=4, members=[6, 7])
        self.assertEqual(self.assert_blames(job, leads=[6, 7])["hang"]["group"], "NCCL group 4")

    def test_mismatches(self):
        for release in RELEASES:
            for odd in ({"op": "BROADCAST"}, {"sizes": (512, 512)}):
                result = self.assert_blames(
                    Job(release).times_out(OTHERS).times_out([2], **odd), [2]
                )
                self.assertEqual(result["hang"]["cause"], "mismatch")
        self.assertIn("rank 2 with allreduce (512 elements)", result["summary"])
        self.assert_blames(Job().times_out([0, 1]).times_out([2, 3], op="BROADCAST"))

    def test_sizes_that_may_differ_are_no_mismatch(self):
        for op in ("ALLTOALL_BASE", "GATHER", "COALESCED"):
            job = Job().times_out(OTHERS, op=op).times_out([2], op=op, sizes=(5, 2**64 - 1))
            self.assertEqual(self.assert_blames(job)["hang"]["mismatched_ranks"], [])

    def test_sends_count_apart(self):
        job = Job().times_out([0], op="SEND").times_out([1], op="RECV").times_out([3], 3, "RECV")
        hang = self.assert_blames(job.is_asked_to_dump([2], 2), leads=[2])["hang"]
        self.assertEqual((hang["kind"], hang["mismatched_ranks"]), ("send_recv", []))
        # Its last call was a send, made after the collective.
        self.assert_blames(Job().times_out(OTHERS, seq=50).is_asked_to_dump([2], 3, 49), leads=[2])

    def test_the_desync_report(self):
        lines = (
            "\t - To our best knowledge, the lagging/dead/mismatched ranks that caused the desync"
        )
        lines += (
            " are:\n\t     [2] finished collective #6, but didn't join collective #7 (count from"
        )
        self.assert_blames(Job(5).times_out(OTHERS).say(0, lines), [2])
        never = (
            "\t - To our best knowledge, ranks [2] are the lagging ranks that caused this timeout."
        )
        self.assert_blames(Job(1).times_out(OTHERS, seq=1).say(0, never), [2])
        members = [0, 2, 4, 6]
        job = Job().times_out([0, 2, 6], name=3, members=members).say(0, lines)
        self.assert_blames(job, leads=[4])

    def test_a_monitored_barrier(self):
        job = Job().raises(
            0, "RuntimeError: [Rank 0]: Ranks 2 failed to pass monitoredBarrier in 5000 ms"
        )
        for rank in (1, 3):
            job.raises(
                rank, f"RuntimeError: Rank {rank} successfully reached monitoredBarrier, but"
            )
        self.assert_blames(job, [2])

    def test_timeouts_in_python_are_no_crash(self):
        for error in (
            "RuntimeError: [gloo/transport/tcp/buffer.cc:81] Timed out waiting 9000ms for recv",
            "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients.",
            "RuntimeError: Socket Timeout",
        ):
            job = Job().raises(0, error, "barrier").raises(1, LOST_PEER, "barrier")
            self.assert_blames(job.raises(3, error, "barrier"), leads=[2])

    def test_the_newest_backend(self):
        job = Job()
        for rank in OTHERS:
            says = f"[TC][rank={rank}][name=0] Operation timed out after 600100 ms"
            job.say(rank, job.heading(rank, TIMEOUT) + says)
        hang = self.assert_blames(job, leads=[2])["hang"]
        self.assertEqual((hang["sequence"], hang["waited_ns"] // SECOND), (None, TIMEOUT))

    def test_a_stuck_watchdog(self):
        job = Job()
        stuck = "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"
        job.say(2, job.heading(2, 480) + job.group(0, 2) + stuck)
        self.assertEqual(self.read(job)["verdict"], "hang")
        self.assert_warns(self.assert_blames(job.times_out(OTHERS), leads=[2]), "stuck on rank 2")


class Traps(LogCase):
    def test_a_rank_that_alone_made_a_call(self):
        result = self.assert_blames(Job().times_out([1]).is_asked_to_dump([0, 2, 3], 6), leads=[1])
        self.assertIn("made a call that most ranks did not", result["summary"])

    def test_the_only_rank_with_output_is_a_victim(self):
        self.assert_blames(Job().say(0, "world_size=4").times_out([1]), leads=[0, 2, 3])
        self.assert_blames(Job().times_out([0]), leads=[1])

    def test_one_node_only(self):
        job = Job().times_out(range(4, 8)).torchrun_ends(5, -6, range(4, 8))
        self.assert_blames(job, leads=WORLD)
        few = Job().say(0, "world_size=16").times_out([0, 1]).times_out([2], op="BROADCAST")
        self.assert_blames(few, leads=[2])

    def test_the_root_cause_is_only_the_first_to_abort(self):
        for release in RELEASES:
            job = Job(release).times_out(OTHERS).torchrun_ends(1, -6, WORLD, also={3: -6, 2: -15})
            self.assert_blames(job, leads=[2])

    def test_an_abort_with_no_words_may_be_a_victims(self):
        result = self.read(Job().torchrun_ends(1, -6, WORLD))
        self.assertIn("may be only a victim", result["summary"])
        self.assertEqual(result["crash"]["suspect_ranks"], [0, 2, 3])

    def subgroups(self, release):
        """Rank 5 is stuck, in two groups. The others of those hold up all the rest."""
        job = Job(release)
        for name, members in enumerate(([0, 1, 2, 3], [4, 5, 6, 7]), 1):
            job.times_out(set(members) - {5}, sizes=(name, name), name=name, members=members)
        return job

    def test_numbers_in_subgroups_are_no_ranks(self):
        for release in RELEASES[1:]:
            result = self.assert_blames(self.subgroups(release), leads=[5])
            self.assertEqual(result["hang"]["mismatched_ranks"], [])
        self.assert_blames(self.subgroups(1), leads=[5], label="srun")
        for label in ("none", "srun of nodes"):
            result = self.assert_blames(self.subgroups(1), label=label)
            self.assertIn("numbers within several groups", result["summary"])

    def test_a_rank_that_times_out_in_two_groups_at_one_number(self):
        job = Job().times_out([0, 1, 2, 3], name=1, members=[0, 1, 2, 3])
        job.times_out([3, 7], op="BROADCAST", name=2, members=[3, 7], at=TIMEOUT + 1)
        stale = job.text().replace("[Rank 0] Watchdog caught", "[Rank 3] Watchdog caught")
        for text in (job.text(), stale):
            hang = self.assert_blames(text, leads=[4, 5, 6])["hang"]
            self.assertEqual((hang["op"], hang["entered_ranks"]), ("allreduce", [0, 1, 2, 3]))

    def test_a_subgroup_narrows_the_leads(self):
        job = Job().say(0, "world_size=16").times_out([1, 5, 13], name=4, members=[1, 5, 9, 13])
        self.assert_blames(job, leads=[9])

    def test_an_absent_rank_may_wait_in_another_group(self):
        job = Job().times_out(range(6)).is_asked_to_dump([6, 7], 6)
        self.assert_blames(job, [6, 7])
        self.assert_blames(job.times_out([6], 90, name=4, members=[6, 7]), [7])
        job = Job().times_out(range(5)).is_asked_to_dump([5, 6, 7], 6)
        self.assert_blames(job.times_out([5], 90, name=4, members=[5, 7]), leads=[6, 7])

    def test_a_rank_that_asked_for_the_dump_was_waiting(self):
        job = Job().times_out(OTHERS).is_asked_to_dump([2], 6)
        self.assert_blames(job.text().replace("from  rank 0", "from this local rank"), leads=[2])

    def test_a_rank_whose_program_ended(self):
        job = Job()
        job.say(2, job.heading(2, 1) + "destroy_process_group() was not called before program exit")
        result = self.assert_blames(job.times_out(OTHERS), leads=[2])
        self.assertIn("its program exited before", result["summary"])

    def test_an_exception_that_was_caught(self):
        for label in ("none", "srun"):
            job = Job().raises(2, caught=True).say(2, "skipping a sample").times_out(OTHERS)
            self.assert_blames(job, leads=[2], label=label)

    def test_what_fails_after_the_timeouts_is_no_crash(self):
        job = (
            Job()
            .times_out(OTHERS)
            .raises(1, "RuntimeError: CUDA error: unspecified launch failure")
        )
        result = self.assert_blames(job.raises(2, "OSError: Stale file handle"), leads=[2])
        self.assertIn("Stale file handle", result["summary"])

    def test_a_log_with_no_cause_is_not_called_healthy(self):
        job = Job().is_asked_to_dump(WORLD, 6)
        job.say(None, "slurmstepd: error: *** JOB 9 ON n CANCELLED AT 2025 DUE TO TIME LIMIT ***")
        result = self.assert_blames(job)
        self.assertIn("Inconclusive", result["summary"])
        self.assert_warns(result, "DUE TO TIME LIMIT")
        done = ddptrace("report", self.write("[rank0]: step 1\n[rank1]: step 1\n"), status=1)
        self.assertIn("does not show that the job was well", done.stderr)


class Crashes(LogCase):
    def test_an_exception_and_then_timeouts(self):
        for release in RELEASES[2:]:
            result = self.assert_blames(Job(release).raises(2).times_out(OTHERS), [2], crash=2)
            crash = result["crash"]
            self.assertEqual((crash["exception"], crash["where"]["line"]), ("ValueError", 57))
        self.assert_blames(Job(1).raises(2).times_out(OTHERS), [2], crash=2, label="srun")

    def test_victims_may_write_first_and_be_the_root_cause(self):
        job = Job().raises(0, LOST_PEER, "all_reduce").raises(2).raises(1, LOST_PEER, "all_reduce")
        crash = self.read(job.torchrun_ends(0, 1, WORLD, 9, also={1: 1, 2: 1}))["crash"]
        self.assertEqual((crash["rank"], crash["host"], crash["later_ranks"]), (2, "node0", [0, 1]))

    def test_a_traceback_with_no_rank_is_torchruns_failed_rank(self):
        crash = self.read(Job(1).raises(6).torchrun_ends(6, 1, range(4, 8), 9))["crash"]
        self.assertEqual((crash["rank"], crash["exception"]), (6, "ValueError"))
        job = Job(1).raises(2).raises(0, LOST_PEER, "all_reduce").torchrun_ends(0, 1, WORLD, 9)
        result = self.read(job)
        self.assertEqual(result["crash"]["cause"], "lost_peer")
        self.assert_warns(result, "unknown rank failed with ValueError")

    def test_only_victims_write(self):
        job = Job()
        for rank in OTHERS:
            job.raises(
                rank, "torch.distributed.DistBackendError: NCCL error: remote process exited"
            )
        crash = self.read(job)["crash"]
        self.assertEqual((crash["cause"], crash["suspect_ranks"]), ("lost_peer", [2]))

    def test_a_gpu_error_in_the_watchdog(self):
        for release in RELEASES:
            result = self.assert_blames(Job(release).gpu_fails(2).times_out(OTHERS), [2], crash=2)
            self.assertEqual(result["crash"]["exception"], "CUDA error")

    def test_signals(self):
        crash = self.read(Job().torchrun_ends(2, -9, WORLD, also={0: -15, 1: -9}))["crash"]
        self.assertIn(2, crash["alike_ranks"])
        crash = self.read(Job().torchrun_ends(2, -11, WORLD))["crash"]
        self.assertEqual((crash["rank"], crash["signal"]), (2, 11))
        for words in (
            "mpirun noticed that process rank 2 with PID 0 on node n3 exited on signal 9 (Killed).",
            "prterun noticed that process rank 2 with PID 7 on node n3 exited on\nsignal 9 (Kill",
            "srun: error: n3: task 2: Killed",
        ):
            job = Job().raises(0, LOST_PEER, "all_reduce").say(None, words, "world_size=4")
            crash = self.read(job)["crash"]
            self.assertEqual((crash["rank"], crash["signal"], crash["host"]), (2, 9, "n3"))
        job = Job().raises(0, LOST_PEER).say(None, "x3001.example.org: rank 2 died from signal 11")
        self.assertEqual(self.read(job)["crash"]["rank"], 2)
        job = Job().raises(0, LOST_PEER).say(None, "  Process name: [[7,1],2]", "  Exit code:    3")
        self.assertEqual(self.read(job)["crash"]["exit_status"], 3)

    def test_slurm_tells_late_of_a_lack_of_memory(self):
        job = Job().times_out(OTHERS).srun_says("0-1,3", "Aborted").srun_says("2", "Out Of Memory")
        self.assertEqual(self.assert_blames(job, [2], crash=2)["crash"]["cause"], "out_of_memory")

    def test_a_task_that_is_a_node_is_no_rank(self):
        job = Job().say(0, "world_size=4").srun_says("1", "Out Of Memory").times_out([0, 1])
        for label in ("none", "srun of nodes"):
            self.assert_warns(self.assert_blames(job, leads=[2, 3], label=label), "task 1")


class Attempts(LogCase):
    def test_only_the_last_is_read(self):
        for release in RELEASES:
            for restarts in (True, False):
                with self.subTest(release=release, restarts=restarts):
                    job = Job(release).times_out([0, 2, 3])
                    job.torchrun_ends(0, -6, WORLD, restarts=restarts)
                    job.times_out(OTHERS, seq=7, at=2 * TIMEOUT + 60)
                    job.torchrun_ends(0, -6, WORLD, 2 * TIMEOUT + 62)
                    self.assert_warns(self.assert_blames(job, leads=[2]), "2 failed attempts")

    def test_an_earlier_crash_is_not_the_cause(self):
        job = Job().raises(2).torchrun_ends(2, 1, WORLD, 5, restarts=True)
        self.assert_blames(job.times_out(OTHERS, at=TIMEOUT + 60), leads=[2])
        for restarts in (True, False):
            job = Job().raises(1).torchrun_ends(1, 1, WORLD, 5, restarts=restarts)
            self.assert_blames(job.raises(2).torchrun_ends(2, 1, WORLD, 50), crash=2)

    def test_a_crash_on_another_node_is(self):
        job = Job().raises(2).torchrun_ends(2, 1, WORLD, 5).times_out(range(4, 8), at=TIMEOUT + 40)
        self.assert_blames(job, [2], crash=2)

    def test_a_requeued_job_without_torchrun(self):
        for release in (1, 6):
            job = Job(release).times_out([0, 2, 3]).srun_says("0,2-3", "Aborted")
            job.times_out(OTHERS, at=3 * TIMEOUT)
            self.assert_blames(job, leads=[2], label="srun")

    def test_an_exit_that_is_told_twice_is_one_attempt(self):
        job = Job().times_out(OTHERS).srun_says("0-1,3", "Aborted").srun_says("0-1,3", "Aborted")
        self.assertEqual(self.assert_blames(job, leads=[2])["warnings"], [])

    def test_several_jobs_in_a_folder(self):
        new_year = datetime(2026, 1, 1)
        for names, release in ((["b.log", "a.log"], 6), (["slurm-99.out", "slurm-100.out"], 3)):
            folder = str(release)
            older = Job(release, new_year - timedelta(days=1)).raises(1).times_out([0, 2, 3])
            self.write(older.text(), f"{folder}/{names[0]}")
            self.write(Job(release, new_year).times_out(OTHERS).text(), f"{folder}/{names[1]}")
            result = report(self.folder / folder)
            self.assertEqual(blame(result), ([], [2], None))
            self.assert_warns(result, names[0])

    def test_midnight_of_the_new_year_splits_nothing(self):
        job = Job(6, datetime(2025, 12, 31, 23, 49, 59)).times_out([0, 1])
        result = self.assert_blames(job.times_out([3], at=TIMEOUT + 2), leads=[2])
        self.assertEqual(result["warnings"], [])


class Forms(LogCase):
    def jobs(self):
        for release in (3, 6):
            yield Job(release).times_out(OTHERS)
            yield Job(release).raises(2).times_out(OTHERS)
            yield Job(release).times_out(OTHERS).times_out([2], op="BROADCAST")
        yield Job().times_out(OTHERS).is_asked_to_dump([2], 6).torchrun_ends(0, -6, WORLD)

    def test_every_label_and_one_file_or_many(self):
        for number, job in enumerate(self.jobs()):
            clean = self.read(job)["summary"]
            for label in LABELS:
                with self.subTest(number=number, label=label):
                    self.assertEqual(self.read(job, label)["summary"], clean)
            folder = job.write_by_rank(self.folder / str(number))
            self.assertEqual(report(folder)["summary"], clean)
            self.assertEqual(report(*folder.iterdir())["summary"], clean)

    def test_logs_with_no_failure_still_show_their_ranks(self):
        folder = Job().times_out([0, 1, 2]).write_by_rank(self.folder / "ranks")
        (folder / "rank3.log").write_text("loading\n")
        self.assertEqual(blame(report(folder)), ([], [3], None))
        self.write(Job().times_out(WORLD).text(), "both/slurm-7.err")
        self.write("world_size=5\n", "both/slurm-7.out")
        self.write("world_size=9\n", "both/slurm-6.out")
        self.assertEqual(blame(report(self.folder / "both")), ([], [4], None))

    def test_lines_of_ranks_in_any_order(self):
        for seed, label in enumerate(("srun", "mpirun", "none")):
            job = Job().raises(0, LOST_PEER).raises(2).raises(1, LOST_PEER)
            crash = self.read(job.interleave(random.Random(seed)), label)["crash"]
            self.assertEqual((crash["rank"], len(crash["frames"])), (2, 2))
            job = Job().times_out(OTHERS).is_asked_to_dump([2], 6).interleave(random.Random(seed))
            self.assert_blames(job, [2], label=label)

    def test_as_people_save_it(self):
        text = Job().raises(2).times_out(OTHERS).text()
        lines = text.splitlines()
        clean = self.read(text)["summary"]
        for name, form in {
            "crlf.log": text.replace("\n", "\r\n"),
            "cr.log": text.replace("\n", "\r"),
            "utf16.txt": text.encode("utf-16"),
            "job.log.gz": gzip.compress(text.encode()),
            "docker.log": "".join(json.dumps({"log": f"{line}\n"}) + "\n" for line in lines),
            "bars.log": text.replace("\n[rank1]", "\n\r 5%|#| 5/99 [00:01<00:09, 4.9it/s][rank1]"),
            "long.log": "step\n" * 100_000 + text,
            "twice.log": "".join(f"{line}\n" * (1 + ("Watchdog" in line)) for line in lines),
        }.items():
            with self.subTest(name):
                self.assertEqual(report(self.write(form, name))["summary"], clean)

    def test_lines_that_were_picked_out_or_ran_together(self):
        for release in (1, 6):
            lines = Job(release).times_out(OTHERS).text().splitlines()
            caught = [(n, line) for n, line in enumerate(lines) if "Watchdog caught" in line]
            self.assert_blames("".join(f"{n + 40}:{line}\n" for n, line in caught), leads=[2])
            self.assert_blames("".join(line for _, line in caught) + "\n", leads=[2])
            self.assert_blames("".join(f"{x}\n" for x in lines if "what()" in x), leads=[2])

    def test_a_cut_log_gets_a_warning_and_blames_nobody_else(self):
        text = Job(5).times_out(OTHERS, seq=61).is_asked_to_dump([2], 61, 60).text()
        for end in range(text.index("[rank1]") + 1, len(text), 131):
            result = self.read(text[:end].rstrip("\n"))
            self.assertEqual(result["hang"]["culprit_ranks"], [])
            self.assert_warns(result, "job.log", "cut")
        self.assert_warns(self.read(text[:-12] + "\n"), "job.log", "cut")
        done = ddptrace("report", self.write(text[: text.index("OpType")]), status=1)
        self.assertIn("job.log:1: a message about a failure is cut", done.stderr)

    def test_a_log_beside_nothing_else_in_a_folder_with_other_files(self):
        self.write(Job().times_out(OTHERS).text(), "slurm-7.out")
        self.write("lr: 0.1\n", "config.yaml")
        result = report(self.folder)
        self.assertEqual((blame(result), result["warnings"]), (([], [2], None), []))

    def test_text_stays_text(self):
        job = Job().raises(2, "ValueError: <script>\x1b]0;x\x07\udcff%s")
        path = self.write(job.text().encode(errors="surrogateescape"))
        self.assertEqual(report(path)["crash"]["message"], "<script>?%s")
        ddptrace("report", path, "-o", self.folder / "a.html")
        self.assertNotIn("<script>?", (self.folder / "a.html").read_text())

    def test_thousands_of_ranks(self):
        job = Job(4, START).times_out(rank for rank in range(4096) if rank != 4000)
        self.assert_blames(job, leads=[4000], label="srun")
