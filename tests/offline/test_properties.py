"""What must hold for any job, tried on seeded random ones."""

import json
import random
import shutil

import pytest

import gpusim
from harness import ROOT, Case, ddptrace, named, report
from scoring import causes
from trace_faults import KINDS, damage_file

SMALL_JOBS = [job for job in map(gpusim.random_job, range(60)) if job.ranks <= 4][:10]


def finding(result):
    return result["verdict"], causes(result)


@pytest.mark.slow
class AnyJob(Case):
    def each_job(self):
        for seed, job in enumerate(SMALL_JOBS):
            shutil.rmtree(self.out, ignore_errors=True)
            gpusim.simulate(job).write(self.out)
            yield random.Random(seed), sorted(self.out.iterdir()), report(self.out)

    def test_shifting_any_clock_leaves_the_verdict(self):
        for rng, files, clean in self.each_job():
            for path in rng.sample(files, rng.randint(1, len(files))):
                shift = round(rng.choice([-1, 1]) * 10 ** rng.uniform(1, 9))
                trace = json.loads(path.read_text())
                for event in trace["traceEvents"]:
                    event["ts"] = event.get("ts", 0) + shift
                path.write_text(json.dumps(trace))
            self.assertEqual(finding(report(self.out)), finding(clean))

    def test_the_order_of_files_and_events_and_the_threads_leave_the_verdict(self):
        for rng, files, clean in self.each_job():
            rng.shuffle(files)
            self.assertEqual(report(*files, "--threads", rng.randint(1, 9)), clean)
            for path in files:
                trace = json.loads(path.read_text())
                rng.shuffle(trace["traceEvents"])
                path.write_text(json.dumps(trace))
            shuffled = report(*files)
            self.assertEqual(finding(shuffled), finding(clean))
            self.assertEqual(shuffled["collectives"], clean["collectives"])

    def test_damage_gives_the_same_verdict_or_none(self):
        kept = 0
        for rng, files, clean in self.each_job():
            for kind in KINDS:
                path = rng.choice(files)
                original = path.read_bytes()
                damage_file(path, kind, rng)
                result = report(self.out)
                self.assertIn(result["verdict"], (clean["verdict"], "inconclusive"), kind)
                self.assertLessEqual(set(named(result)), set(named(clean)), kind)
                kept += result["verdict"] == clean["verdict"]
                path.write_bytes(original)
        self.assertGreater(kept, len(SMALL_JOBS) * len(KINDS) / 3)


class AnyRankFile(Case):
    def test_cut_at_any_byte_it_is_a_prefix_of_itself(self):
        """The unit tests try every byte, on the records. This is what a user sees of it."""
        source = sorted((ROOT / "tests/data/format-1").iterdir())[0]
        data, path = source.read_bytes(), self.folder / "cut.ddpt"

        def slices():
            trace = self.merge(path)
            events, base = trace["traceEvents"], trace["baseTimeNanoseconds"]
            return {
                (e["name"], base + 1000 * e["ts"], e["dur"])
                for e in events
                if e["ph"] == "X" and e.get("args", {}).get("completed", True)
            }

        path.write_bytes(data)
        longer = slices()
        self.assertGreater(len(longer), 20)
        for length in sorted(random.Random(1).sample(range(len(data)), 40), reverse=True):
            path.write_bytes(data[:length])
            result = ddptrace("report", path, status=None)
            self.assertIn("cut.ddpt: ", result.stderr)
            self.assertIn(result.returncode, (0, 1))
            shorter = set() if result.returncode else slices()
            self.assertLessEqual(shorter, longer)
            longer = shorter
