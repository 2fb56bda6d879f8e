"""The HTML report, in a real browser."""

import json
import unittest

import pytest

from browser import CHROMIUM, Browser
from gpusim import Fault, Job, plain_job, simulate
from harness import DDPTRACE, MS, ROOT, TRACES, Case, ddptrace, needs_shared, report, run


@pytest.mark.browser
@unittest.skipUnless(CHROMIUM, "no Chromium")
class Page(Case):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, *arguments, **view):
        self.page = self.folder / "report.html"
        ddptrace("report", "--format", "html", "-o", self.page, *arguments)
        self.browser.open(self.page, **view)
        self.assert_quiet()
        self.assertTrue(self.browser.evaluate("performance.getEntriesByName('drawn').length"))
        return report(*arguments)

    def assert_quiet(self):
        self.assertEqual(self.browser.complaints(), [])
        self.assertEqual(self.browser.requests(), [self.page.as_uri()])

    def tearDown(self):
        self.assert_quiet()

    def simulate(self, **settings):
        faults = [Fault(5, "input", 0.4)]
        simulation = simulate(Job(ranks=8, ranks_per_host=4, faults=faults, **settings))
        simulation.write(self.out)
        return simulation.first_step_number

    def middle_of(self, rank, column):
        return self.browser.evaluate(
            f"[LEFT + {column + 0.5} * columnWidth(),"
            f" TOP + (rowOf(slotOf.get({rank})) + 0.5) * rowHeight]"
        )

    def darkness(self, rank, column):
        x, y = self.middle_of(rank, column)
        pixel = self.browser.evaluate(
            f"(pen => (pen.drawImage(byId('heat'), {-int(x)}, {-int(y)}),"
            " [...pen.getImageData(0, 0, 1, 1).data]))(new OffscreenCanvas(1, 1).getContext('2d'))"
        )
        return 765 - sum(pixel[:3])

    def table(self, name):
        """By the title of each column: what it is sorted by, and what is shown."""
        rows = self.browser.evaluate(
            f"[...document.querySelectorAll('#{name} tr')].map(row => [...row.cells].map("
            "cell => [cell.dataset.value, cell.textContent]))"
        )
        return {head[1]: [row[i] for row in rows[1:]] for i, head in enumerate(rows[0])}

    def test_the_words_and_numbers_are_the_json_reports(self):
        self.simulate(clock_offset_s=2, clock_drift_ppm=50, steps=30)
        result = self.show(self.out)
        self.assertEqual(self.browser.evaluate("report"), result)
        lines = result["summary"].splitlines()
        self.assertEqual(self.browser.text("h1"), lines[0])
        leads = self.browser.evaluate(
            "[...document.querySelectorAll('.lead')].map(p => p.innerText)"
        )
        self.assertEqual(leads, [lines[1], lines[-1]])
        for name, title, expected in (
            ("ranks", "wait", [rank["wait_ns"] for rank in result["ranks"]]),
            ("ranks", "wait it caused", [rank["caused_wait_ns"] for rank in result["ranks"]]),
            ("clocks", "offset", [rank["clock"]["offset_ns"] for rank in result["ranks"]]),
            ("clocks", "bound", [rank["clock"]["uncertainty_ns"] for rank in result["ranks"]]),
            ("traffic", "median transfer", [r["transfer_ns"]["median"] for r in result["traffic"]]),
        ):
            for (value, shown), ns in zip(self.table(name)[title], expected):
                number, unit = (shown + " s").split()[:2]
                scale = {"\u00b5s": 1e3, "ms": 1e6, "s": 1e9}[unit]
                self.assertEqual(int(value), ns)
                self.assertAlmostEqual(float(number), ns / scale, delta=0.051)
        self.assertIn(
            f"{result['stragglers'][0]['own_ns'] / MS:.1f} ms", self.browser.text("#evidence")
        )
        self.assertGreater(self.browser.evaluate("document.querySelectorAll('circle').length"), 0)

    def test_a_click_shows_that_step_and_its_command_cuts_it_out(self):
        self.out = self.folder / "it's a run"
        for marks in (True, False):
            first = self.simulate(step_marks=marks)
            self.show(self.out)
            step = first + 2 if marks else 3
            self.browser.point_at("#heat", *self.middle_of(5, 2), click=True)
            self.assertRegex(
                self.browser.text("#step-title"), rf"^Step {step}: rank 5 is [\d.]+ ms late"
            )
            self.assertIn(f"Rank 5 (node001), step {step}\n", self.browser.text("#tip"))
            tracks = self.browser.evaluate(
                "[...document.querySelectorAll('#timeline g')].map(track => ['wait', 'input',"
                " 'arrival'].map(kind => [...track.querySelectorAll(`.${kind}`)].reduce("
                "(sum, node) => sum + node.getBBox().width, 0)))"
            )
            wait, loading, marked = tracks.pop(5)
            self.assertTrue(
                marked and all(w > wait + 100 and i < loading / 5 for w, i, _ in tracks)
            )
            command = self.browser.text("#command").replace("ddptrace", str(DDPTRACE), 1)
            run("sh", "-c", command.replace(".pftrace", ".json"), cwd=self.folder)
            events = json.loads((self.folder / f"step-{step}.json").read_text())["traceEvents"]
            self.assertIn(sum(e["name"] == "transfer" for e in events), range(8 * 3, 8 * 5))

    def test_the_keyboard_moves_and_sorts(self):
        first = self.simulate()
        self.show(self.out)
        self.browser.point_at("#heat", *self.middle_of(4, 3), click=True)
        for key in ("ArrowRight", "ArrowDown"):
            self.browser.press(key)
        self.assertIn(f"Step {first + 4}: rank 5 is", self.browser.text("#step-title"))
        self.browser.evaluate("document.querySelector('#ranks th:nth-child(4) button').focus()")
        for falling in (True, False):
            self.browser.press("Enter")
            waits = [int(value) for value, _ in self.table("ranks")["wait"]]
            self.assertEqual(waits, sorted(waits, reverse=falling))

    def test_light_and_dark(self):
        self.simulate()
        self.show(self.out, dark=True)
        self.assertGreater(self.darkness(0, 1), self.darkness(5, 1) + 300)
        self.browser.point_at("#theme", click=True)
        self.assertLess(self.darkness(0, 1), self.darkness(5, 1) - 300)

    def test_one_late_step_of_one_rank_survives_binning(self):
        for ranks, steps in ((600, 6), (2, 1000)):
            late = (ranks - 1 - ranks // 7, steps * 2 // 3)
            job = plain_job(ranks, steps, delay=lambda *cell, late=late: 40 * MS * (cell == late))
            self.show(simulate(job).write(self.folder / str(ranks)))
            column = late[1] * self.browser.evaluate("columns.length") // steps
            self.browser.point_at("#heat", *self.middle_of(0, 0), click=True)
            self.assertGreater(self.darkness(late[0], column), self.darkness(0, column) + 300)
            self.browser.point_at("#heat", *self.middle_of(late[0], column), click=True)
            self.assertRegex(self.browser.text("#step-title"), f"rank {late[0]} is (up to )?[34]")

    def test_names_stay_text(self):
        evil = "</script><!--<img src=x onerror=alert(1)>"
        self.simulate()
        for path in self.out.iterdir():
            text = (
                path.read_text()
                .replace("node001", evil)
                .replace("DataLoader)", f"DataLoader){evil}")
            )
            path.write_text(text)
        (self.out / "<b>.json").write_text("")
        result = self.show(self.out)
        for selector in ("h1", "#evidence", "#ranks"):
            self.assertIn(evil, self.browser.text(selector))
        self.assertEqual(self.browser.text("#warning-list"), result["warnings"][0])
        self.assertEqual(self.browser.evaluate("document.images.length"), 0)

    def test_a_hang_a_single_rank_and_a_trace_with_nothing_in_it(self):
        simulate(plain_job()).write(self.out)
        bare = self.folder / "bare.json"
        bare.write_text('[{"ph": "i", "name": "a", "ts": 1}]')
        for path in (ROOT / "tests/data/format-1-gpu", self.out / "rank1.json", bare):
            verdict = self.show(path, width=420)["verdict"]
            self.assertEqual(self.browser.text("#verdict"), verdict)

    @needs_shared
    def test_real_jobs(self):
        for job in ("resnet-ddp4-rccl", "sampled-2-of-128", "gloo-healthy", "megatron-tp8"):
            result = self.show(TRACES / job)
            self.assertEqual(self.browser.evaluate("report"), result)
        self.assertEqual(self.browser.text("h1"), "Ranks 6 and 0 hold up the job.")
