"""Noisy random jobs whose first finding is known, with what putting it right truly gains.

The true gain is the mean step less that of the same job, with the same draws, and with that one
thing put right. Findings are ranked by gain, so a job is a fair test only if:

- The gain is 1.3 times the largest that the job offers anyway, from its bubble, exposed transfers,
  launches, input or the skew of its noise. These rivals are measured with the trouble put right,
  since a slow link would otherwise count as exposed transfer too, and a pause as the host's time.
  Where the trouble is a bubble, transfers, launches or input, the job stays as it is.
- In the steps in which it acts, the trouble adds 10% to a step, and 4 deviations of the noise.
- The gain is 4% of the mean step, twice the least that is reported.

The seed fixes the trouble's form and the noise. The rest is drawn again until the job is fair, by
the simulator's truth alone. "healthy" has the noise and no trouble, and is never drawn again.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

from .cases import LAYOUT_WEIGHTS, healthy_job
from .job import INHERENT
from .noise import random_noise
from .run import Run, SizingError, execute, simulate
from .troubles import TROUBLES

KINDS = (*TROUBLES, "healthy")
RANK_WEIGHTS = {2: 12, 3: 3, 4: 24, 6: 5, 8: 26, 12: 4, 16: 15, 24: 2, 32: 6, 64: 2, 128: 1}
FEW_RANKS = {2: 12, 3: 3, 4: 24, 8: 6}
LONG_STEPS = 60, 160
MIN_LEAD = 1.3
MIN_COST = 0.1
MIN_DEVIATIONS = 4
MIN_GAIN = 0.04
MAX_DRAWS = 10_000


@dataclass
class Scenario:
    kind: str
    form: str
    run: Run
    answers: list  # the right values of the first finding's `ranks`: one, or two for a slow host
    gain_ns: int | None
    rivals: dict  # kind: its true gain in ns


def scenario(kind, seed, is_long=False):
    rng = random.Random(f"{kind} {seed}")
    noise = random_noise(rng)
    if kind == "healthy":
        return Scenario(kind, "", simulate(background(rng, kind, noise, is_long)), [], None, {})
    give, forms = TROUBLES[kind]
    form = forms[seed % len(forms)]
    for _ in range(MAX_DRAWS):
        trouble = give(rng, background(rng, kind, noise, is_long), form)
        fair = trouble and if_fair(kind, f"{form} {trouble.detail}".strip(), trouble)
        if fair:
            return fair
    raise RuntimeError(f"no fair job of kind {kind} for seed {seed}")


def background(rng, kind, noise, is_long):
    layouts = {"pipeline": 1} if kind.startswith("pipeline") else LAYOUT_WEIGHTS
    job = healthy_job(rng, rng.getrandbits(32), FEW_RANKS if is_long else RANK_WEIGHTS, layouts)
    most = 40 if job.ranks <= 8 else 24 if job.ranks <= 32 else 14
    steps = rng.randint(*LONG_STEPS) if is_long else rng.randint(12, most)
    # With few microbatches, the bubble outweighs most troubles.
    microbatches = rng.randint(4, 16 if job.ranks <= 16 else 8)
    return replace(job, noise=noise, steps=steps, microbatches=microbatches)


def mean_step_ns(job, *put_right):
    return execute(replace(job, put_right=[*job.put_right, *put_right]), []).step_ns()


def if_fair(kind, form, trouble):
    job, steady = trouble.job, trouble.job.steady_steps
    try:
        run = simulate(job)
    except SizingError:
        return None
    step_ns, fixed_ns = run.step_ns(), mean_step_ns(trouble.fixed)
    gain_ns = step_ns - fixed_ns
    acting = sum(trouble.steps is None or step in trouble.steps for step in steady)
    least = max(MIN_COST, MIN_DEVIATIONS * job.noise.deviation)
    if gain_ns < MIN_GAIN * step_ns or gain_ns * len(steady) / acting < least * fixed_ns:
        return None

    as_it_is = kind in INHERENT and kind != "jitter"
    base, base_ns = (job, step_ns) if as_it_is else (trouble.fixed, fixed_ns)
    rivals = {}
    for rival in INHERENT:
        if rival != kind and (rival != "pipeline_bubble" or job.stages > 1):
            rivals[rival] = base_ns - mean_step_ns(base, rival)
            if gain_ns < MIN_LEAD * rivals[rival]:
                return None
    return Scenario(kind, form, run, [sorted(ranks) for ranks in trouble.answers], gain_ns, rivals)
