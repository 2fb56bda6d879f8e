"""Sets the report on a random simulated job beside the truth."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from gpusim import random_job, scenario, simulate, without_faults
from harness import MS, report


@dataclass
class Outcome:
    seed: int
    kind: str
    job: str
    culprits: dict  # rank -> cause
    named: dict
    error: object  # of the what-if, as a share; None unless the right ranks get one

    @property
    def ranks_right(self):
        return set(self.named) == set(self.culprits)

    @property
    def causes_right(self):
        return self.named == self.culprits


def causes(result):
    return {straggler["rank"]: straggler["cause"] for straggler in result["stragglers"]}


def score(seed, folder):
    job = random_job(seed)
    simulate(job).write(folder)
    result = report(folder)
    culprits = {fault.rank: fault.cause for fault in job.faults}
    title = f"{job.layout}, {job.ranks} ranks, {job.steps} steps"
    outcome = Outcome(seed, job.kind, title, culprits, causes(result), None)
    predicted = result["what_if"]["step_without_stragglers_ns"]
    if culprits and outcome.ranks_right and predicted:
        outcome.error = predicted / simulate(without_faults(job)).step_ns() - 1
    return outcome


def write_scenario(kind, seed, corpus, is_long=False):
    """Writes the traces to KIND-SEED/ and the truth to KIND-SEED.json, and returns the truth."""
    drawn, folder = scenario(kind, seed, is_long), Path(corpus) / f"{kind}-{seed}"
    job = drawn.run.job
    drawn.run.write(folder)
    stages = f" in {job.stages} stages" if job.stages > 1 else ""
    truth = {
        "name": folder.name,
        "kind": kind,
        "form": drawn.form,
        "job": f"{job.layout}, {job.ranks} ranks{stages}, {job.steps} steps, era {job.era}",
        "noise": vars(job.noise),
        "answers": drawn.answers,
        "step_ns": drawn.run.step_ns(),
        "gain_ns": drawn.gain_ns,
        "rivals": drawn.rivals,
    }
    folder.with_suffix(".json").write_text(json.dumps(truth))
    return truth


def told(result, step_ns=None):
    """A report's findings on one line, with their gains as shares of a step."""
    step_ns = step_ns or result["what_if"]["step_ns"]

    def one(finding):
        gain = finding["gain_ns_per_step"]
        share = "?" if gain is None or not step_ns else f"{gain / step_ns:.1%}"
        words = (finding["kind"], finding["ranks"], finding["cause"], share)
        return " ".join(str(word) for word in words if word)

    return ", ".join(map(one, result.get("findings", ()))) or "no finding"


class Grade:
    """How a report did on a scenario. Its gain is judged wherever the right finding stands."""

    def __init__(self, truth, result):
        self.truth, findings = truth, result.get("findings", [])
        self.said = f"{told(result, truth['step_ns'])}; stragglers {causes(result)}"
        self.error = self.covered = None
        if truth["kind"] == "healthy":
            self.right = not result["stragglers"] and not any(f["ranks"] for f in findings)
            return
        kind, answers, gain = truth["kind"], truth["answers"], truth["gain_ns"]
        found = next((f for f in findings if f["kind"] == kind and f["ranks"] in answers), None)
        self.right = found is not None and found is findings[0]
        if found and found["gain_ns_per_step"] is not None:
            self.error = (found["gain_ns_per_step"] - gain) / truth["step_ns"]
            low, high = found["gain_low_ns"], found["gain_high_ns"]
            self.covered = None not in (low, high) and low <= gain <= high

    def __str__(self):
        truth, noise = self.truth, self.truth["noise"]
        text = f"{truth['name']} ({truth['job']}, {truth['step_ns'] / MS:.0f} ms, "
        text += f"noise {noise['deviation']:.1%} with correlation {noise['correlation']:.1f})"
        if truth["answers"]:
            text += f": {truth['form']}, ranks {' or '.join(map(str, truth['answers']))}"
            text += f", gain {truth['gain_ns'] / truth['step_ns']:.1%}"
        return f"{text}. Said: {self.said}"


def grade_row(title, grades):
    right = sum(grade.right for grade in grades)
    row = f"{title:18}{f'{right} of {len(grades)}':>14}{right / len(grades):8.1%}"
    gains = [grade for grade in grades if grade.error is not None]
    if gains:
        errors = sorted(abs(grade.error) for grade in gains)
        row += f"{statistics.median(errors):13.2%}{errors[len(errors) * 95 // 100]:8.2%}"
        row += f"{statistics.fmean(grade.covered for grade in gains):16.0%}"
    return row


def print_grades(grades):
    """A row for each kind, and then the misses."""
    faulty = [grade for grade in grades if grade.truth["kind"] != "healthy"]
    healthy = [grade for grade in grades if grade.truth["kind"] == "healthy"]
    if faulty:
        print(f"{'':18}{'first finding right':>22}{'gain error':>13}{'p95':>8}{'in interval':>16}")
        for kind in dict.fromkeys(grade.truth["kind"] for grade in faulty):
            print(grade_row(kind, [grade for grade in faulty if grade.truth["kind"] == kind]))
        print(grade_row("all", faulty))
        print(f"{'target':18}{'95%':>22}{'median 2%':>13}{'about 90%':>24}")
    if healthy:
        blamed = sum(not grade.right for grade in healthy)
        count = f"{blamed} of {len(healthy)}, {blamed / len(healthy):.1%}"
        print(f"a rank blamed in a healthy job: {count} (target: 1%)")
    for grade in grades:
        if not grade.right:
            print(f"  {grade}")
