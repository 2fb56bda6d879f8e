"""What watch tells of simulated jobs, on a simulated clock; and the command on files at rest."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import termios

from harness import DDPTRACE, Case, column, ddptrace, finish, named, report, wait_until
from rank_files import RankFile
from watching import Watcher, simulate_into, simulated, status_is

ALARMS = ("finding", "hang", "crash")


def rows_of(screen):
    return (
        re.sub(r"\033\[[0-9;?]*[A-Za-z]", "", screen).rstrip("\r\n").replace("\r", "").split("\n")
    )


class Findings(Case):
    def test_a_rank_that_turns_slow_is_named_once_and_cleared_once(self):
        for marks in (0, 1):
            result = simulated(slow_rank=2, slow_from=10, slow_until=30, seconds=60, marks=marks)
            [(raised, text)] = result.of(*ALARMS)
            self.assertIn("Rank 2 (node0) holds up the job", text)
            self.assertIn(raised, range(11, 16))
            [(cleared, _)] = result.of("cleared")
            self.assertIn(cleared, range(33, 45))

    def test_it_is_told_once_whatever_its_size_and_wherever_it_starts(self):
        for seed, by in enumerate((0.2, 1, 2, 2, 4, 4, 10)):
            start = 10 + 1.13 * seed
            fault = {"slow_rank": 1, "slow_by": by, "slow_from": start, "slow_until": 55}
            [(raised, text)] = simulated(seed=seed, marks=seed % 2, seconds=70, **fault).of(*ALARMS)
            self.assertIn("Rank 1 (node0) holds up", text)
            self.assertLess(raised - start, max(5, 0.05 * 12 * by))

    def test_long_steps_by_turns_are_no_slowdown(self):
        for every in (2, 3):
            result = simulated(
                slow_rank=1, slow_by=3, slow_every=every, seed=4, marks=0, seconds=200
            )
            self.assertEqual([text[:6] for _, text in result.of(*ALARMS, "cleared")], ["Rank 1"])

    def test_steps_of_any_length(self):
        for step, steps in ((0.001, 4000), (2, 60), (60, 60)):
            seconds = step * steps
            result = simulated(
                step=step, seconds=2 * seconds, slow_rank=1, slow_from=seconds, hang_after=60
            )
            [(raised, text)] = result.of(*ALARMS)
            self.assertIn("Rank 1", text)
            self.assertLess(seconds, raised)

    def test_a_small_fault_and_a_rare_one_are_found_in_time(self):
        for fault in ({"slow_by": 0.06}, {"slow_by": 8, "slow_every": 40}):
            result = simulated(slow_rank=3, seconds=150, **fault)
            self.assertEqual([text[:6] for _, text in result.of(*ALARMS)], ["Rank 3"])
            self.assertEqual(result.of("cleared"), [])

    def test_one_long_pause_is_no_alarm(self):
        self.assertEqual(simulated(stuck_rank=1, stuck_for=3).of(*ALARMS), [])

    def test_a_healthy_job_raises_nothing(self):
        self.assertEqual(simulated(seconds=600, deviation=0.04, correlation=0.7).of(*ALARMS), [])

    def test_a_slowdown_is_told_until_the_job_recovers(self):
        result = simulated(slow_rank=-2, slow_by=0.3, slow_from=20, slow_until=150, seconds=170)
        [(raised, text)], [(cleared, _)] = result.of(*ALARMS), result.of("cleared")
        self.assertRegex(text, r"slower at step [34]\d\d")
        self.assertTrue(20 < raised < 40 and cleared > 150, result.events)

    def test_each_wait_is_counted_once(self):
        for settings in ({}, {"marks": 0}, {"late_rank": 1}):
            totals = simulated(slow_rank=2, **settings).totals
            self.assertAlmostEqual(totals["wait"] / totals["true_wait"], 1, delta=0.002)
            self.assertEqual(totals["wait"], totals["caused_wait"])

    def test_json_has_the_reports_fields_and_they_agree(self):
        self.out.mkdir()
        lines = simulate_into(self.out, slow_rank=2, slow_until=20, seconds=40, json=1).lines
        whole = report(self.out)
        for line in lines:
            self.assertEqual(set(line) - {"watch"}, set(whole))
            ranks = [rank for finding in line["findings"] for rank in finding["ranks"]]
            self.assertEqual(named(line), ranks)
            self.assertEqual(line["verdict"] == "straggler", bool(ranks))
        flags = "".join(str(len(line["stragglers"])) for line in lines)
        self.assertRegex(flags, "^0+1+0+$")
        slower = simulated(slow_rank=-2, slow_from=15, seconds=35, json=1).lines[-1]
        self.assertEqual(set(slower["findings"][0]), set(whole["findings"][0]))


class LateFiles(Case):
    def test_lag_and_half_written_chunks_are_no_fault(self):
        for marks in (0, 1):
            lines = simulated(
                late_rank=1, late_by=8, hang_after=2, seconds=60, marks=marks, json=1
            ).lines
            for line in lines:
                self.assertEqual((line["findings"], line["hang"], line["warnings"]), ([], None, []))
                self.assertFalse(line["collectives"] and line["collectives"]["unmatched"])
            self.assertEqual(lines[-2]["verdict"], "balanced")

    def test_a_job_with_a_silent_file_is_not_called_fine(self):
        last = simulated(late_rank=1, late_by=1000, seconds=120, json=1).lines[-2]
        self.assertEqual((last["verdict"], last["watch"]["silent_ranks"]), ("inconclusive", [1]))
        self.assertIn("Nothing has come from rank 1", last["summary"])

    def test_the_others_are_judged_without_it_in_the_end(self):
        result = simulated(late_rank=1, late_by=1000, slow_rank=2, seconds=120)
        self.assertIn("Rank 2", result.of(*ALARMS)[0][1])


class Gaps(Case):
    def test_lost_records_are_told_once(self):
        [(_, text)] = simulated(lossy_rank=2, seconds=10).of("warning")
        self.assertRegex(text, r"rank2\.ddpt: .* records were lost because")

    def test_what_keeps_the_job_from_being_judged_is_told_if_it_lasts(self):
        result = simulated(absent_rank=2, slow_rank=2, slow_from=0, seconds=60)
        self.assertEqual(result.of(*ALARMS), [])
        (second, doubt), *reasons = result.of("warning")
        self.assertTrue(second >= 30 and doubt.startswith("Inconclusive"), result.events)
        self.assertIn("No usable file for rank 2", reasons[0][1])
        self.assertEqual(simulated(step=20, seconds=200, hang_after=60).of("warning"), [])

    def test_of_too_many_calls_the_newest_are_judged(self):
        result = simulated(step=1e-4, calls=8, slow_rank=2, slow_from=0, seconds=2)
        self.assertEqual([text[:6] for _, text in result.of(*ALARMS)], ["Rank 2"])
        [(_, warning)] = result.of("warning")
        self.assertIn("some are skipped", warning)


class Hangs(Case):
    def test_a_hang_is_told_once_and_ends_when_the_job_goes_on(self):
        result = simulated(stuck_rank=1, stuck_from=10, stuck_for=200, seconds=220, hang_after=20)
        [(second, text)] = result.of(*ALARMS)
        self.assertIn("hangs because of rank 1", text)
        self.assertIn(second, (30, 31, 32))
        self.assertIn("The job runs", result.of("status")[-2][1])

    def test_a_culprit_stays_named_between_two_copies_of_its_file(self):
        lines = simulated(
            stuck_rank=1, late_rank=1, late_by=5, hang_after=2, seconds=40, json=1
        ).lines
        culprits = "".join(str(line["hang"]["culprit_ranks"]) for line in lines if line["hang"])
        self.assertRegex(culprits, r"^(\[\])*(\[1\]){20,}$")

    def test_a_host_that_dies_is_pointed_at(self):
        last = simulated(stuck_rank=1, stuck_from=1, late_rank=1, late_by=1000, json=1).lines[-2]
        self.assertEqual((last["verdict"], last["hang"]["unknown_ranks"]), ("hang", [1]))
        self.assertNotIn("still runs", last["summary"])

    def test_a_standstill_that_is_no_proven_hang_is_told_too(self):
        result = simulated(ranks=1, stuck_rank=0, stuck_for=20, seconds=40)
        self.assertEqual(result.of(*ALARMS), [])
        _, (second, text), (_, after), _ = result.of("status")
        self.assertIn(second, (15, 16, 17))
        self.assertIn("no collective or step", text)
        self.assertIn("The job runs", after)

    def test_a_finding_outlasts_a_hang(self):
        lines = simulated(slow_rank=2, slow_from=0, stuck_rank=1, stuck_for=10, json=1).lines
        states = "".join(line["verdict"][0] + str(len(line["findings"])) for line in lines)
        self.assertRegex(states, "^(i0)+(s1)+(h0)+(s1)+$")
        told = [event["kind"] for line in lines for event in line["watch"]["events"]]
        self.assertEqual(told.count("finding"), 1)


class Screen(Case):
    def test_it_fits_any_size(self):
        for columns, rows in ((1, 1), (12, 3), (40, 10), (80, 24), (200, 60)):
            result = simulated(
                ranks=20, slow_rank=9, slow_from=0, seconds=5, columns=columns, rows=rows
            )
            lines = rows_of(result.screen)
            self.assertLessEqual(len(lines), rows)
            self.assertLessEqual(max(map(len, lines)), columns)

    def test_one_of_a_thousand_ranks_stands_out(self):
        result = simulated(ranks=1000, slow_rank=777, slow_from=0, seconds=3, columns=80, calls=1)
        self.assertIn("Rank 777 (node97) holds up the job", result.screen)
        [row] = [
            row for row in rows_of(result.screen) if re.fullmatch(r" *\d+ [.:+* ]*S[.:+* ]*", row)
        ]
        first, *blocks = row.split()
        width = int((re.findall(r"worst of (\d+)", result.screen) or ["1"])[0])
        self.assertEqual(int(first) + "".join(blocks).index("S") * width, 777 - 777 % width)


class Command(Case):
    def recorded(self, **settings):
        self.out.mkdir(exist_ok=True)
        simulate_into(self.out, seconds=5, slow_from=0, **settings)

    def test_once_agrees_with_report(self):
        self.recorded(slow_rank=1)
        line = json.loads(ddptrace("watch", "--once", "--format", "json", self.out).stdout)
        self.assertEqual((named(line), line["verdict"]), ([1], "straggler"))
        self.assertEqual(column(line, "wait_ns"), column(report(self.out), "wait_ns"))
        self.assertIn("Rank 1 (node0) holds up", ddptrace("watch", "--once", self.out).stdout)

    def test_it_reads_the_newest_run_and_exits_as_that_has_ended(self):
        self.recorded(slow_rank=1, seed=1)
        self.recorded(slow_rank=2, seed=2)
        done = ddptrace("watch", self.out)
        self.assertIn("had ended before watch began", done.stderr)
        lines = done.stdout.splitlines()
        self.assertEqual([line.split()[1] for line in lines], ["run:", "finding:", "status:"])
        self.assertIn("Rank 2", lines[1])

    def test_it_starts_before_the_folder_and_follows_it_when_it_is_made_again(self):
        watcher = Watcher("--interval=0.05", "--linger=1h", self.out, begin=self.background)
        before = watcher.next(status_is("no_job"))
        for seed in (1, 2):
            self.out = self.folder / "next"
            self.recorded(slow_rank=seed, seed=seed)
            self.out.rename(self.folder / "run")
            line = watcher.next(lambda line, seed=seed: named(line) == [seed])
            self.assertEqual((line["run"], set(line)), (f"job{seed}", set(before)))
            shutil.rmtree(self.folder / "run")
        watcher.process.send_signal(signal.SIGINT)
        self.assertEqual(watcher.exit_status(), 0)

    def test_it_ends_when_its_reader_does(self):
        process = self.background(DDPTRACE, "watch", self.out)
        self.assertIn("Waiting for rank files", process.stdout.readline())
        process.stdout.close()
        wait_until(lambda: process.poll() is not None)
        self.assertEqual((process.returncode, process.stderr.read()), (0, ""))

    def test_wrong_use_and_bad_files(self):
        self.out.mkdir()
        (self.out / "junk.ddpt").write_text("not a rank file at all")
        said = ddptrace("watch", "--once", self.out, status=1).stderr
        self.assertRegex(said, r"(?s)junk\.ddpt.*holds no rank file")
        for words in (
            [],
            ["--format=csv", self.out],
            ["--interval=0", self.out],
            [self.out / "junk.ddpt"],
        ):
            ddptrace("watch", *words, status=2)

    def test_a_terminal_is_resized_and_restored_and_text_stays_text(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            file.train(20)
            if rank == 0:
                file.call(20, 2)
            file.stand(2, 80, ("train.py", "evil\033[31m\x9b2J", 7))
            file.write(self.out, fresh=True)
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        shown = b""

        def read_until(part):
            nonlocal shown
            start = len(shown)
            while part not in shown[start:]:
                shown += os.read(ours, 1 << 16)

        env = {"TERM": "xterm", "NO_COLOR": "1"}
        process = self.background(
            DDPTRACE, "watch", "--interval=1h", self.out, stdout=theirs, env=env
        )
        read_until(b"\033[J")
        self.assertIn(b"train.py:7 evil?[31m?", shown)
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 30, 0, 0))
        process.send_signal(signal.SIGWINCH)
        read_until(b"\033[J")
        self.assertLessEqual(max(map(len, rows_of(shown.decode().split("\033[H")[-1]))), 30)
        process.send_signal(signal.SIGTERM)
        read_until(b"\033[?25h\033[?1049l")
        finish(process)
        self.assertNotRegex(shown, rb"\033\[[1-9][0-9;]*m")
