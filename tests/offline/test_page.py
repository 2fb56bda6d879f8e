"""The HTML report, in a real browser."""

import json
import unittest

import pytest

import flight_dumps
from browser import CHROMIUM, Browser
from gpusim import Fault, Job, plain_job, scenario, simulate
from harness import DDPTRACE, MS, ROOT, TRACES, Case, ddptrace, needs_shared, report, run
from sweeps import for_each

# Small jobs, in which the fault is plain.
SEEDS = {
    "slow_rank": 11,
    "stall": 16,
    "imbalance": 24,
    "gc": 4,
    "pipeline_stage": 11,
    "pipeline_bubble": 7,
    "input": 20,
    "launch": 12,
    "exposed_transfer": 4,
    "slow_link": 24,
    "slowdown": 14,
    "jitter": 2,
}


def write_bare_job(folder, ranks, steps, loading=0):
    """A step is `loading` ms in the loader, a kernel of 100 ms, and an allreduce of 0.1 ms. With
    no steps, that happens once and has no mark."""
    folder.mkdir()
    events, length = [], loading + 100.1
    for step in range(steps or 1):
        for category, name, thread, start, end in (
            ("user_annotation", f"ProfilerStep#{step}" if steps else "run", 1, 0, length),
            ("user_annotation", "enumerate(DataLoader)#x", 1, 0, loading),
            ("kernel", "forward", 7, loading, loading + 100),
            ("kernel", "ncclKernel_AllReduce", 20, loading + 100, length),
        ):
            times = {"ts": (1000 + step * length + start) * 1000, "dur": (end - start) * 1000}
            events.append(
                {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread} | times
            )
    for rank in range(ranks):
        trace = {"distributedInfo": {"rank": rank, "world_size": ranks}, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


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

    def each(self, selector, value="node.textContent"):
        return self.browser.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {value})"
        )

    def bars(self, kind, picture=1):
        """By the label of each bar: its height, and that of its marked part."""
        rows = self.each(
            f"[data-kind={kind}] .picture:nth-child({picture + 1}) g",
            "[+node.dataset.label, [...node.children].map(part => part.height.baseVal.value)]",
        )
        return dict(rows)

    def show_kind(self, kind):
        result = self.show(scenario(kind, SEEDS[kind]).run.write(self.out))
        finding = next(each for each in result["findings"] if each["kind"] == kind)
        self.assertTrue(all(self.each(f"[data-kind={kind}] :is(.y-title, figcaption)")))
        return result, finding, self.browser.text(f"[data-kind={kind}] .x-title")

    def assert_findings_fit(self):
        """Nothing in a finding, the words in its pictures included, reaches outside its box."""
        outside = self.each(
            ".finding :is(p, h2, text, rect, circle)",
            "((own, box) => !(own.left >= box.left && own.right <= box.right))("
            "node.getBoundingClientRect(), node.closest('.finding').getBoundingClientRect())",
        )
        self.assertEqual(set(outside), {False})

    def test_it_opens_with_the_findings(self):
        faults = [Fault(5, "input", 0.4, steps=range(10, 24))]
        result = self.show(simulate(Job(ranks=8, steps=24, faults=faults)).write(self.out))
        findings = result["findings"]
        self.assertGreater(len(findings), 1)
        self.assertEqual(self.each(".finding h2"), [each["title"] for each in findings])
        for finding, text in zip(findings, self.each(".finding")):
            self.assertIn(f"gains {finding['gain_ns_per_step'] / MS:.1f} ms a step", text)
            self.assertIn(f" to {finding['gain_high_ns'] / MS:.1f} ms", text)
            self.assertEqual([text.count(finding[key]) for key in ("summary", "check")], [1, 1])
            self.assertNotIn(finding["title"], self.browser.text("header"))
        first = findings[0]
        self.assertEqual((first["kind"], first["ranks"]), ("slow_rank", [5]))
        self.assertIn(f"({first['gain_share']:.0%})", self.browser.text(".gain"))
        self.assertIn(first["onset"]["time_of_day"], self.browser.text(".finding"))
        steps = self.bars("slow_rank", picture=2)
        saving = [step for step, (whole, part) in steps.items() if part > whole / 10]
        self.assertEqual(saving, [step for step in steps if step >= first["onset"]["step"]])
        self.assertEqual(self.browser.text("main > :first-child h2"), first["title"])

    @for_each(["slowdown", "stall", "gc", "input", "jitter"])
    def test_the_shaded_part_of_the_steps_is_the_gain(self, kind):
        result, finding, axis = self.show_kind(kind)
        bars = self.bars(kind)
        self.assertEqual((axis, len(bars)), ("step", result["steps"]["judged"]))
        whole, part = map(sum, zip(*bars.values()))
        self.assertAlmostEqual(part / whole, finding["gain_share"], delta=0.02)
        onset = [f"began at step {finding['onset']['step']}"] if finding["onset"] else []
        self.assertEqual(self.each(f"[data-kind={kind}] .remark"), onset)
        self.assertTrue(onset or kind != "slowdown")

    @for_each(["slow_rank", "pipeline_stage", "slow_link"])
    def test_the_blamed_ranks_stand_out(self, kind):
        result, finding, axis = self.show_kind(kind)
        bars = self.bars(kind)
        self.assertEqual((axis, len(bars)), ("rank", result["world_size"]))
        self.assertEqual([rank for rank, (_, part) in bars.items() if part], finding["ranks"])
        others = max(whole for whole, part in bars.values() if not part)
        self.assertGreater(min(bars[rank][0] for rank in finding["ranks"]), 1.3 * others)

    @for_each(["launch", "exposed_transfer", "pipeline_bubble"])
    def test_the_lost_part_of_each_ranks_step_is_shaded(self, kind):
        result, _, axis = self.show_kind(kind)
        key = {"launch": "idle_ns", "exposed_transfer": "exposed_transfer_ns"}
        bars = self.bars(kind)
        self.assertEqual(axis, "rank")
        for rank in result["ranks"]:
            (whole, part), step = bars[rank["rank"]], rank["breakdown"]
            share = step[key.get(kind, "exposed_wait_ns")] / step["step_ns"]
            self.assertAlmostEqual(part / whole, share, delta=0.02)

    def test_work_is_drawn_against_size(self):
        _, _, axis = self.show_kind("imbalance")
        dots = self.each(
            "[data-kind=imbalance] circle", "[node.cx.baseVal.value, -node.cy.baseVal.value]"
        )
        self.assertEqual(axis, "size of the input")
        works, quarter = [work for _, work in sorted(dots)], len(dots) // 4
        self.assertLess(max(works[:quarter]), min(works[-quarter:]))

    def test_ranks_that_are_late_by_turns_are_named_above_their_steps(self):
        job = plain_job(4, 16, delay=lambda rank, step: 30 * MS * (rank == step % 4))
        self.show(simulate(job).write(self.out))
        late = [int(text) for text in self.each("[data-kind=jitter] .latest")]
        self.assertEqual(len(late), len(self.bars("jitter")))
        self.assertEqual({(b - a) % 4 for a, b in zip(late, late[1:])}, {1})

    def test_pictures_of_many_steps_or_ranks_keep_what_matters(self):
        job = plain_job(2, 1000, delay=lambda *cell: 3000 * MS * (cell == (1, 700)))
        result = self.show(simulate(job).write(self.folder / "long"))
        bars = self.bars("stall")
        self.assertLessEqual(len(bars), 121)
        (start,) = (step for step, (whole, part) in bars.items() if part > whole / 2)
        self.assertIn(result["stall"]["step"] - start, range(9))
        self.assertIn("3 s", self.each("[data-kind=stall] text"))

        job = plain_job(300, 5, delay=lambda rank, _: 30 * MS * (rank == 213))
        self.show(simulate(job).write(self.folder / "wide"), width=360)
        bars = self.bars("slow_rank")
        self.assertLess(len(bars), 100)
        self.assertEqual([rank for rank, (_, part) in bars.items() if part], [213])
        self.assertIn("213", self.each("[data-kind=slow_rank] text.strong"))
        self.assert_findings_fit()

    def test_caveats_stand_above_the_findings(self):
        self.simulate()
        (self.out / "rank2.json").unlink()
        result = self.show(self.out)
        self.assertEqual(result["findings"][0]["ranks"], [5])
        self.assertIn("Rank 2 has no usable file", self.browser.text("header"))

    def test_a_job_with_no_finding_or_a_hang_opens_with_its_verdict(self):
        healthy = write_bare_job(self.out, ranks=2, steps=8)
        for path, verdict in ((ROOT / "tests/data/format-1-gpu", "hang"), (healthy, "balanced")):
            result = self.show(path)
            self.assertEqual(self.each(".finding"), [])
            self.assertEqual(self.each("h1, #summary p"), result["summary"].splitlines())
            self.assertEqual(self.browser.text("#verdict"), verdict)

    def test_dumps_without_times_have_stacks_and_no_charts(self):
        job = flight_dumps.Job(flight_dumps.data_parallel(), frozen={2: 10}).run()
        self.show(flight_dumps.write(job.dumps(), self.out))
        shown = self.browser.evaluate("document.body.innerText")
        self.assertIn("train.py:10", shown)
        for title in ("Who is late", "Clocks", "straggler"):
            self.assertNotIn(title, shown)

    def test_one_rank_has_pictures_with_steps_and_without(self):
        for steps, axis, gain in (
            (8, "step", "100.0 ms a step (50%)"),
            (0, "rank", "100.0 ms (50%)"),
        ):
            folder = write_bare_job(self.folder / axis, ranks=1, steps=steps, loading=100)
            self.show(folder, width=360, dark=True)
            self.assertEqual(self.browser.text("[data-kind=input] .gain b"), gain)
            self.assertEqual(self.browser.text("[data-kind=input] .x-title"), axis)
            shares = {round(part / whole, 2) for whole, part in self.bars("input").values()}
            self.assertEqual(shares, {0.5})
            self.assertIn("there is only one rank", self.browser.text("header"))
            self.assert_findings_fit()

    def test_the_words_and_numbers_are_the_json_reports(self):
        self.simulate(clock_offset_s=2, clock_drift_ppm=50, steps=30)
        result = self.show(self.out)
        self.assertEqual(self.browser.evaluate("report"), result)
        self.assertIn(f"{result['what_if']['step_ns'] / MS:.1f} ms step", self.browser.text("h1"))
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
        for selector in (".finding h2", "#evidence", "#ranks"):
            self.assertIn(evil, self.browser.text(selector))
        self.assertEqual(self.browser.text("#warning-list"), result["warnings"][0])
        self.assertEqual(self.browser.evaluate("document.images.length"), 0)

    def test_a_single_rank_and_a_trace_with_nothing_in_it(self):
        simulate(plain_job()).write(self.out)
        bare = self.folder / "bare.json"
        bare.write_text('[{"ph": "i", "name": "a", "ts": 1}]')
        for path in (self.out / "rank1.json", bare):
            verdict = self.show(path, width=420)["verdict"]
            self.assertEqual(self.browser.text("#verdict"), verdict)

    @needs_shared
    def test_real_jobs(self):
        for job in ("resnet-ddp4-rccl", "sampled-2-of-128", "gloo-healthy", "megatron-tp8"):
            result = self.show(TRACES / job)
            self.assertEqual(self.browser.evaluate("report"), result)
            self.assertEqual(self.each(".finding h2"), [f["title"] for f in result["findings"]])
        bars = self.bars("slow_rank")
        self.assertEqual([rank for rank, (_, part) in bars.items() if part], [0, 6])
