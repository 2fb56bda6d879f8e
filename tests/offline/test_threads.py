"""Several threads, many files, and the progress bar."""

import hashlib
import json
import resource

import pytest

from gpusim import Fault, Job, plain_job, simulate, slow, without_faults
from harness import (
    BUILD,
    MS,
    ROOT,
    Case,
    ddptrace,
    events_by_rank,
    named,
    on_terminal,
)


@pytest.mark.threads
class Threads(Case):
    def outcome(self, *arguments, **options):
        result = ddptrace("report", "--format", "json", *arguments, **options)
        checksum = hashlib.sha1()
        for target in (self.folder / "merged.json.gz", self.folder / "merged.pftrace"):
            warnings = ddptrace("merge", "-o", target, *arguments, **options).stderr
            checksum.update(target.read_bytes())
        return json.loads(result.stdout), warnings, checksum.digest()

    def test_any_number_gives_the_same_bytes(self):
        job = Job("tp", 12, tensor_parallel=2, faults=[Fault(3, "input")])
        simulate(job).write(self.out)
        for rank in (1, 4, 9):
            path = self.out / f"rank{rank}.json"
            path.write_text(path.read_text().replace('"dur"', '"x":nan,"dur"', 3)[:-99])
        for folder in (self.out, ROOT / "tests/data/format-1-gpu"):
            expected = self.outcome(folder, "--threads", 1)
            for threads in (2, 5, 64):
                self.assertEqual(self.outcome(folder, "--threads", threads), expected)

    @pytest.mark.slow
    def test_a_long_run_is_replayed_in_windows(self):
        job = Job(ranks=2, steps=1200, layers=25, faults=[Fault(1, "compute")])
        simulate(job).write(self.out)
        three = ddptrace("report", "--format=json", "--threads=3", self.out).stdout
        if BUILD.name != "threads":  # ThreadSanitizer is slow, and finds nothing in one thread
            one = ddptrace("report", "--format=json", "--threads=1", self.out).stdout
            self.assertEqual(one, three)
        predicted = json.loads(three)["what_if"]["step_without_stragglers_ns"]
        truth = simulate(without_faults(job)).step_ns()
        self.assertAlmostEqual(predicted / truth, 1, delta=0.01)

    @pytest.mark.slow
    def test_ranks_that_are_done_early_wait_on_disk_or_hold_back(self):
        self.out.mkdir()
        event = {"ph": "X", "name": "n" * 2000, "pid": 1, "tid": 1, "ts": 1, "dur": 1}
        for rank in range(4):
            events = [event | {"ts": at + 1} for at in range(12_000)]
            (self.out / f"rank{rank}.json").write_text(json.dumps(events))
        spare = self.folder / "spare"
        spare.mkdir()
        texts = {
            ddptrace("merge", self.out, "-o", "-", "--threads", threads, env={"TMPDIR": tmp}).stdout
            for threads, tmp in ((1, spare), (4, spare), (4, self.folder / "absent"))
        }
        self.assertEqual((len(texts), list(spare.iterdir())), (1, []))
        ranks = events_by_rank(json.loads(texts.pop()))
        self.assertEqual([len(events) for events in ranks.values()], [12_000] * 4)

    @pytest.mark.slow
    def test_more_ranks_and_threads_than_open_files(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

        job = plain_job(ranks=300, steps=6, delay=slow(277, by=20 * MS))
        simulate(job).write(self.out)
        result, warnings, _ = self.outcome(self.out, "--threads", 200, preexec_fn=limit_files)
        self.assertEqual((named(result), result["warnings"], warnings), ([277], [], ""))

    def test_ids_stay_unique_beyond_a_ranks_own_range(self):
        self.out.mkdir()
        flow = {"ph": "s", "cat": "c", "name": "n", "pid": 1, "ts": 1}
        events = [flow | {"tid": at, "id": at, "bind_id": at} for at in range(1500)]
        for rank in range(3):
            (self.out / f"rank{rank}.json").write_text(json.dumps(events))
        merged = sum(events_by_rank(self.merge(self.out)).values(), [])
        self.assertEqual(len({e["tid"] for e in merged} | {e["pid"] for e in merged}), 4503)
        self.assertEqual(len({e[key] for e in merged for key in ("id", "bind_id")}), 9000)

    def test_progress_shows_on_a_terminal_only(self):
        simulate(plain_job()).write(self.out)
        merge = ["merge", self.out, "-o", self.folder / "a.json"]
        shown = on_terminal("stderr", *merge)
        self.assertRegex(shown, r"\rReading \[[#.]+\] .* of [\d.]+ KiB.*\rMerging .*\r\x1b\[K$")
        self.assertEqual(on_terminal("stderr", *merge, TERM="dumb"), "")
        self.assertEqual(ddptrace(*merge).stderr, "")

    def test_wrong_counts_are_refused(self):
        for count in ("0", "-1", "two", ""):
            self.assertIn("--threads", ddptrace("report", "--threads", count, ".", status=2).stderr)
