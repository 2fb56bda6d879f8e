"""What a report says of hangs and crashes, and how it ends, on files with chosen times."""

import pytest

from browser import CHROMIUM, Browser
from gpusim import plain_job, simulate, slow
from harness import Case, ddptrace, report
from rank_files import BROADCAST, HEARTBEAT, RankFile

MAIN = ("/job/train.py", "main", 50)
HOOK = ("/usr/share/ddptrace/_ddptrace_torch.py", "timed", 9)
LOCKED = (MAIN, HOOK, ("/job/train.py", "load", 12), ("/usr/lib/python3.12/queue.py", "get", 171))
REDUCING = (MAIN, ("/venv/site-packages/torch/distributed/c10d.py", "all_reduce", 2))


class HangViews(Case):
    def job(self, size=3):
        self.ranks = [RankFile(rank, size) for rank in range(size)]
        for rank in self.ranks:
            rank.train(10)
        return self.ranks

    def write(self, fresh=False):
        for rank in self.ranks:
            rank.write(self.out, fresh)
        return self.out

    def hung(self, size=3):
        for rank in self.job(size):
            if rank.rank != 1:
                rank.call(10, 1.1)
            rank.stand(1, 9, *(LOCKED if rank.rank == 1 else REDUCING))
            rank.end(9)
        return self.write()

    def crashed(self, message="loss is nan"):
        first, crashing, third = self.job()
        crashing.throw(1.2, "ValueError", message, MAIN, ("/job/train.py", "check", 7))
        crashing.end(3, signal=0, status=1)
        first.call(10, 1.1, 2.9, failed=1)
        first.throw(2.95, "RuntimeError", "Connection closed by peer", *REDUCING)
        first.end(2.99, signal=0, status=1)
        third.call(10, 1.1)
        third.end(4)
        return self.write()

    def test_a_thousand_ranks_read_as_two_places(self):
        done = ddptrace("report", self.hung(1000))
        self.assertEqual(done.stderr, "")
        self.assertLess(len(done.stdout.splitlines()), 14)
        self.assertTrue(done.stdout.startswith("The job hung because of rank 1: allreduce 10"))
        self.assertIn("  Rank 1: train.py:12 load, in queue.get\n  Ranks 0, 2-999:", done.stdout)

    def test_json_has_the_frames_innermost_first_and_none_of_ours(self):
        hang = report(self.hung())["hang"]
        self.assertEqual(hang["culprit_ranks"], [1])
        self.assertEqual([group["ranks"] for group in hang["stacks"]], [[1], [0, 2]])
        frames = [(f["file"], f["function"], f["line"]) for f in hang["stacks"][0]["frames"]]
        self.assertEqual(frames, [frame for frame in reversed(LOCKED) if frame != HOOK])

    def test_a_live_mismatch_comes_first_before_it_is_a_hang(self):
        for rank in self.job():
            rank.call(10, 1.1, **({"op": BROADCAST} if rank.rank == 2 else {}))
            rank.add(HEARTBEAT, 4, 0)
        result = report(self.write(fresh=True))
        self.assertTrue(result["summary"].startswith("The job is stuck because of rank 2"))
        self.assertEqual((result["hang"], result["waiting"]["status"]), (None, "not_yet"))
        self.assertNotEqual(result["verdict"], "hang")

    def test_a_crash_opens_the_report_and_is_not_restated(self):
        done = ddptrace("report", self.crashed())
        self.assertEqual(
            done.stdout.splitlines()[:3],
            [
                "The job crashed: rank 1 failed first with ValueError: loss is nan",
                "  at train.py:7 check",
                "    called from train.py:50 main",
            ],
        )
        self.assertNotIn("hung", done.stdout)
        self.assertEqual(done.stderr, "")
        result = report(self.out)
        self.assertEqual((result["verdict"], result["hang"]), ("inconclusive", None))
        self.assertEqual((result["crash"]["later_ranks"], result["warnings"]), ([0, 2], []))

    def test_a_message_cannot_drive_the_terminal(self):
        self.assertNotIn("\x1b", ddptrace("report", self.crashed("\x1b[2J" + "é" * 999)).stdout)

    @pytest.mark.browser
    @pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
    def test_the_page_has_whole_stacks_and_keeps_a_message_as_text(self):
        browser, page = Browser(), self.folder / "report.html"
        self.addCleanup(browser.close)
        ddptrace("report", "-o", page, self.hung())
        browser.open(page)
        self.assertEqual(browser.text("#stacks b").split(), ["load", "/job/train.py:12"])
        ddptrace("report", "-o", page, self.crashed("</script><img src=x>"))
        browser.open(page)
        self.assertEqual(browser.text("#verdict"), "crash")
        self.assertIn("ValueError: </script><img src=x>", browser.text("h1"))
        self.assertEqual(
            (browser.text("#stacks b").split()[0], browser.complaints()), ("check", [])
        )

    def fail_on(self, words, status):
        return ddptrace("report", "--fail-on", words, self.out, status=status).stderr

    def test_fail_on_takes_only_what_is_listed(self):
        self.hung()
        self.fail_on("crash,hang", 4)
        self.assertEqual(self.fail_on("crash", 0), "")
        self.assertIn("the job hung, which hides findings", self.fail_on("finding", 0))
        self.fail_on("finding,inconclusive", 4)
        self.crashed()
        self.fail_on("crash", 4)
        self.fail_on("hang", 0)
        self.assertIn("did you mean crash?", self.fail_on("hang,crahs", 2))
        self.fail_on("", 2)

    def test_fail_on_a_finding_or_its_kind(self):
        simulate(plain_job(delay=slow(1))).write(self.out)
        self.fail_on("finding", 4)
        self.fail_on("slow_rank", 4)
        self.assertEqual(self.fail_on("gc,inconclusive", 0), "")
        self.assertIn("only rank files show hangs", self.fail_on("hang", 0))
        ddptrace("report", "--fail-on=finding", "--fail-on-straggler", self.out, status=3)
