"""Jobs with stacks: rank files written from docs/rank-file.md alone, and profiler traces."""

import json

from harness import MS
from rank_files import STEP, RankFile

SPAN, STACK, HOST, FUNCTION, FRAME = 10, 17, 18, 56, 57
FORWARD, GARBAGE_COLLECTION = 1, 4  # kinds of span
MAIN_THREAD = 1  # a flag
PERIOD = 0.05

TORCH = "/env/lib/python3.11/site-packages/torch/"
LOOP = [("/job/train.py", 90, "<module>")]
COMPUTING = [*LOOP, (TORCH + "_tensor.py", 5, "backward"), (TORCH + "autograd.py", 6, "_run")]
SAVING = [*LOOP, ("/job/train.py", 212, "save_checkpoint"), (TORCH + "serialization.py", 9, "save")]


class SampledFile(RankFile):
    def __init__(self, rank, world_size):
        super().__init__(rank, world_size)
        self.functions, self.frames = {}, {}

    def stack(self, frames):
        """Defines the (file, line, function)s, outermost first, and returns the stack's id."""
        caller = 0
        for file, line, function in frames:
            if (file, function) not in self.functions:
                self.functions[file, function] = len(self.functions) + 1
                self.add(FUNCTION, 0, len(self.functions), 0, text=f"{function}\n{file}")
            frame = (caller, self.functions[file, function], line)
            if frame not in self.frames:
                self.frames[frame] = len(self.frames) + 1
                self.add(FRAME, 0, len(self.frames), *frame)
            caller = self.frames[frame]
        return caller

    def spend(self, start, end, frames):
        for tick in range(round(start / PERIOD), round(end / PERIOD)):
            time = (tick + 0.5) * PERIOD
            self.add(STACK, time, self.stack(frames), 77, MAIN_THREAD, round(PERIOD * 1e6))


def sampled_job(late_in=SAVING, run_delay=0.0, steps=12):
    """Two files. In each step of 0.4 s both ranks compute for 0.1 s, and then rank 0 spends 0.3 s
    in `late_in`, with that share of its time waiting for a core."""
    files = [SampledFile(rank, 2) for rank in range(2)]
    for step in range(steps):
        start = 0.4 * step
        for file in files:
            file.spend(start, start + 0.1, COMPUTING)
            file.spend(start + 0.1, start + 0.4, COMPUTING if file.rank else late_in)
            file.call(step, start + (0.1 if file.rank else 0.3998), start + 0.3999)
            file.add(STEP, start, 400 * MS, step)
    for file in files:
        for tick in range(2 * steps + 1):
            waited = 0 if file.rank else round(run_delay * tick * 2e5)
            file.add(HOST, tick / 5, 1 + tick * 50_000, waited, -1, 0, 0, 0, -1, -1, -1)
        file.end(0.4 * steps, signal=0)
    return files


def write_all(files, folder):
    for file in files:
        file.write(folder)
    return folder


def profiled_job(folder):
    """As with_stack=True writes it: rank 1 logs for 80 ms in each step of 100 ms."""
    folder.mkdir()
    for rank in range(2):
        spans = [("python_function", "train.py(3): main", 0, 1000)]
        for step in range(10):
            at, late = 100 * step, 80 * rank
            spans += [
                ("user_annotation", f"ProfilerStep#{step}", at, 100),
                ("python_function", "torch/nn/modules/linear.py(9): forward", at, 19),
                ("cpu_op", "aten::mm", at, 19),
                ("python_function", "stats.py(40): report", at + 19, late),
                ("python_function", "logging/__init__.py(7): info", at + 19, 0.99 * late),
                ("python_function", "<built-in method flush of A at 0x1>", at + 19, 0.98 * late),
                ("user_annotation", "gloo:all_reduce", at + 19.5 + late, 80.1 - late),
            ]
        events = [
            {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1}
            | {"ts": 1e9 + 1000 * start, "dur": 1000 * length}
            for category, name, start, length in spans
        ]
        other_thread = events[0] | {"name": "watch.py(1): wait", "tid": 2, "ts": 1e9 - 1}
        info = {"rank": rank, "world_size": 2}
        trace = {"distributedInfo": info, "traceEvents": [other_thread, *reversed(events)]}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


def collecting_job(line_of_step, steps=24):
    """Two files. In each step of 0.4 s the ranks compute for 0.1 s. Then one of them, by turns,
    collects garbage for 0.3 s, in that line."""
    files = [SampledFile(rank, 2) for rank in range(2)]
    for step in range(steps):
        start = 0.4 * step
        for file in files:
            collects = file.rank == step % 2
            place = [*LOOP, ("/job/train.py", line_of_step(step), "release")]
            file.spend(start, start + 0.1, COMPUTING)
            file.spend(start + 0.1, start + 0.4, place if collects else COMPUTING)
            file.add(SPAN, start, 99 * MS, FORWARD, 77, 0)
            if collects:
                file.add(SPAN, start + 0.1, 299 * MS, GARBAGE_COLLECTION, 77, 2)
            file.call(step, start + (0.3998 if collects else 0.1), start + 0.3999)
            file.add(STEP, start, 400 * MS, step)
    for file in files:
        file.end(0.4 * steps, signal=0)
    return files
