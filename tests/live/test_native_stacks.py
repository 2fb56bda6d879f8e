"""The native stack of a rank that has no Python and seems stuck."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import DDPTRACE, JOBS, ddptrace, finish, run, start, wait_until
from recorded_stacks import MAIN, NATIVE, Frame, StackCase

SOURCE = JOBS / "stuck_native.c"
LINES = {
    mark: number
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    for mark in re.findall(r"/\* line: (\w+)", line)
}
UNWIND = "unwind-for-recorder"


def frame(function, mark):
    return Frame(function, str(SOURCE), LINES[mark])


def expected(way):
    return [frame(f"on_{way}", way), frame("inlined", "inlined"), frame("main", "main")]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {line.split(":")[0]: line.split()[1] for line in lines if len(line.split()) > 1}


@pytest.mark.parallel
class NativeStacks(StackCase):
    def build(self, *flags):
        program = self.folder / f"stuck{''.join(flags)}"
        if not program.exists():
            run("cc", "-D_GNU_SOURCE", *flags, SOURCE, "-o", program, "-pthread", "-ldl")
        return program

    def unrecorded(self, way, *flags):
        job = self.background(self.build(*flags), way, stdin=subprocess.PIPE)
        job.stdout.readline()
        return job

    def unwind(self, job):
        answer = ddptrace(UNWIND, job.pid, status=None)
        frames = re.findall(r"(\d+) (.*)\n(.*?)\0", answer.stdout)
        return [Frame(function, file, int(line)) for line, function, file in frames]

    @pytest.mark.sanitized
    @pytest.mark.threads
    def test_it_is_recorded_again_and_again_even_while_stopped(self):
        pid = int(self.begin(self.build("-O0", "-g"), "lock"))
        wait_until(lambda: self.stacks().samples)
        os.kill(pid, signal.SIGSTOP)
        count = len(self.stacks().samples)
        wait_until(lambda: len(self.stacks().samples) > count)
        wait_until(lambda: status_of(pid)["State"] == "T")
        os.kill(pid, signal.SIGCONT)
        stacks = self.end()
        self.assertEqual(stacks.notes, [])
        for sample in stacks.samples:
            self.assertEqual(list(sample.frames[-3:]), expected("lock"))
            self.assertEqual(sample[2:], (pid, MAIN | NATIVE, 0))

    def test_each_way_to_wait_with_and_without_frame_pointers(self):
        for level in ("-O0", "-O2"):
            for way in ("lock", "spin", "sleep", "epoll", "write"):
                with self.subTest(level=level, way=way):
                    job = self.unrecorded(way, level, "-g")
                    # A stop would disturb these calls, so what needs a frame pointer is left out.
                    is_partial = way in ("epoll", "write")
                    wait_until(lambda: self.has(job, way, is_partial, level))  # noqa: B023
                    finish(job)

    def has(self, job, way, is_partial, level):
        frames = self.unwind(job)
        if is_partial and level == "-O0":
            return frames[-1:] == expected(way)[:1]
        return frames[-3:] == expected(way)

    def test_without_debug_info_the_file_is_the_module(self):
        job = self.unrecorded("spin", "-O2")
        program = str(self.build("-O2"))
        wait_until(lambda: self.unwind(job) == [("on_spin", program, 0), ("main", program, 0)])
        finish(job)

    def test_a_blocked_thread_is_not_woken(self):
        job = self.unrecorded("epoll", "-O0")
        wait_until(lambda: "on_epoll" in [frame.function for frame in self.unwind(job)])
        before = status_of(job.pid)["voluntary_ctxt_switches"]
        self.assertTrue(self.unwind(job))
        self.assertEqual(status_of(job.pid)["voluntary_ctxt_switches"], before)
        finish(job)

    def test_stops_lose_no_signal_and_interrupt_no_call_though_the_unwinder_is_killed(self):
        for way in ("signals", "both"):
            job = self.unrecorded(way, "-O0")
            for turn in range(12):
                unwinder = start(DDPTRACE, UNWIND, job.pid)
                if turn % 2:
                    self.kill_while_tracing(unwinder, job)
                finish(unwinder, status=None)
            finish(job)

    def kill_while_tracing(self, unwinder, job):
        while unwinder.poll() is None and status_of(job.pid)["TracerPid"] == "0":
            time.sleep(0)
        unwinder.kill()

    def test_without_libdw_doctor_says_what_to_install(self):
        (self.folder / "libdw.so.1").touch()
        env = {"LD_LIBRARY_PATH": self.folder}
        found = ddptrace("doctor", "--python", "false", "-o", self.out, env=env).stdout
        self.assertRegex(found, r"libdw +none +libdw.so.1 is not installed\n.*install libdw1")
        answer = ddptrace(UNWIND, os.getpid(), env=env, status=1)
        self.assertEqual(answer.stdout, "libdw.so.1 is not installed")
