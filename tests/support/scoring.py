"""Sets the report on a random simulated job beside the truth."""

from dataclasses import dataclass

from gpusim import random_job, simulate, without_faults
from harness import report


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
