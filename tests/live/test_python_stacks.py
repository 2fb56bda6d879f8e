"""The sampler of Python stacks, on real interpreters."""

import json
import os
import signal
import sys
import sysconfig
from pathlib import Path

import pytest

from harness import DDPTRACE, JOBS, ROOT, run, wait_until
from pythons import PY_SPY, VERSIONS, find_python
from recorded_stacks import GIL, MAIN, WORKER, StackCase

SHAPES = JOBS / "stack_shapes.py"


def as_lists(sample):
    return [list(frame) for frame in sample.frames]


def as_ours(name, filename, line, **_):
    """py-spy gives qualified names, where Python has them."""
    return [name.split(".")[-1], filename, line]


class PythonCase(StackCase):
    python = sys.executable

    def play(self, shape, wrapper=(), **config):
        """What the job says when it is ready."""
        return json.loads(self.begin(*wrapper, self.python, SHAPES, shape, **config))


class OfEachVersion:
    def setUp(self):
        super().setUp()
        self.python = self.version if "/" in self.version else find_python(self.version)
        if not self.python or not Path(self.python).exists():
            self.skipTest(f"no Python {self.version} is installed, nor micromamba to fetch it")

    def test_the_layout_is_that_of_the_headers(self):
        ask = "import sysconfig; print(sysconfig.get_path('include'))"
        headers = Path(run(self.python, "-c", ask).stdout.strip())
        if not (headers / "internal").exists():
            self.skipTest(f"{self.python} has no headers")
        library = self.folder / "layout.so"
        sources = [JOBS / "python_layout.c", ROOT / "collector/stacks/python_layout.c"]
        folders = [f"-I{folder}" for folder in (ROOT, headers, headers / "internal")]
        run("cc", "-shared", "-fPIC", *folders, *sources, "-o", library)
        run(
            self.python,
            "-c",
            f"import ctypes; exit(ctypes.CDLL('{library}').count_wrong_offsets())",
        )

    def test_the_line_of_every_instruction_of_some_large_modules(self):
        library = self.folder / "lines.so"
        source = ROOT / "collector/stacks/python_lines.c"
        run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", f"-I{ROOT}", source, "-o", library)
        self.assertGreater(int(run(self.python, JOBS / "python_lines.py", library).stdout), 20_000)

    def test_stacks_agree_with_pythons_own_and_py_spys(self):
        job = self.play("still", stack_hz=100)

        def latest():
            return {sample.thread: sample for sample in self.stacks().samples}

        is_free_threaded = self.version.endswith("t")

        # A thread's last sample may be from its start, when it held the GIL, for up to a second.
        def agrees():
            others = {str(tid): as_lists(s) for tid, s in latest().items() if tid != job["pid"]}
            flags = {tid: sample.flags for tid, sample in latest().items() if sample.flags}
            return (
                others == job["stacks"]
                and flags == {job["pid"]: MAIN if is_free_threaded else MAIN | GIL}
                and len(self.stacks().inside("holding")) > 2
            )

        wait_until(agrees, latest)
        if not is_free_threaded:  # which py-spy cannot read
            self.assert_py_spy_agrees(job["pid"], latest().values())
        self.assertEqual(self.end().notes, [])

    def assert_py_spy_agrees(self, pid, samples):
        dump = run(PY_SPY, "dump", "--json", "--pid", pid, status=None)
        if "Permission" in dump.stderr:
            self.skipTest("py-spy may not read the job; that needs root here")
        self.assertEqual(dump.returncode, 0, dump.stderr)
        theirs = [
            ([as_ours(**frame) for frame in thread["frames"]], thread["owns_gil"])
            for thread in json.loads(dump.stdout)
        ]
        self.assertCountEqual([(as_lists(s), bool(s.flags & GIL)) for s in samples], theirs)

    def test_code_that_calls_all_the_time_is_neither_dropped_nor_mixed_up(self):
        # Only on different cores can the job run during a read.
        cores = sorted(os.sched_getaffinity(0))
        command = ["taskset", "-c", cores[0], self.python, SHAPES, "calls"]
        self.begin(*command, wrapper=["taskset", "-c", cores[-1]], stack_hz=1000)
        wait_until(lambda: len(self.stacks().inside("calls")) > 500)
        stacks = self.end()
        self.assertEqual(stacks.notes, [])
        samples = stacks.inside("calls")
        # A period of five intervals shows that the sampler itself was held up.
        pairs = [(a, b) for a, b in zip(samples, samples[1:]) if b.period < 0.005]
        gaps = sum(b.time - b.period - a.time > 1e-5 for a, b in pairs)
        mixed = sum(s.functions[:2] in (["a_leaf", "b"], ["b_leaf", "a"]) for s in samples)
        self.assertLess(gaps, len(samples) / 10)
        self.assertLess(mixed, len(samples) / 50)


for name in [*VERSIONS, "/usr/bin/python3"]:
    title = "Python_" + (name.replace(".", "_") if name in VERSIONS else "of_the_system")
    globals()[title] = pytest.mark.parallel(
        type(title, (OfEachVersion, PythonCase), {"version": name})
    )


@pytest.mark.parallel
class PythonStacks(PythonCase):
    def test_the_holder_of_the_gil_is_sampled_with_the_main_thread(self):
        job = self.play("gil", stack_hz=100)

        def hogging():
            return [s for s in self.stacks().inside("hog") if s.flags == GIL]

        wait_until(lambda: len(hogging()) > 30)
        main = {s.time: s for s in self.end().samples if s.flags & MAIN}
        self.assertEqual({sample.thread for sample in hogging()}, {job["hog"]})
        beside = [main[s.time] for s in hogging() if s.time in main]
        self.assertGreater(len(beside), 25)
        self.assertEqual({sample.flags for sample in beside}, {MAIN})

    def test_a_code_object_at_the_address_of_a_freed_one(self):
        self.play("fresh_code", stack_hz=100)

        def made():
            return {s.frames[0] for s in self.stacks().samples if s.frames[0].file == "made"}

        wait_until(lambda: len(made()) >= 30)
        self.end()
        for frame in made() - {frame for frame in made() if frame.function == "<module>"}:
            self.assertEqual(int(frame.function[1:]) // 10, frame.line - 1)

    def test_intervals_are_random_and_periods_add_up(self):
        self.play("shares", stack_hz=100)
        wait_until(lambda: len(self.stacks().inside("shares")) > 150)
        samples = self.end().inside("shares")
        periods = sorted(sample.period for sample in samples)
        self.assertLess(periods[len(periods) // 20], 0.9 * periods[len(periods) // 2])
        span = samples[-1].time - samples[0].time + samples[0].period
        self.assertTrue(0.7 * span < sum(periods) < 1.001 * span, (sum(periods), span))
        self.assertEqual({s.functions[1] for s in samples} & {"short", "long"}, {"short", "long"})

    @pytest.mark.sanitized
    def test_workers_however_they_start_but_no_other_rank(self):
        job = self.play("workers")
        ways = ["by_fork", "by_spawn", "by_forkserver", "by_exec", "by_thread"]

        def found(way):
            return {
                (s.thread, s.flags & ~GIL) for s in self.stacks().inside(way) if s.flags & WORKER
            }

        wait_until(lambda: all(map(found, ways)) and self.stacks(1).inside("as_rank"))
        for way in ways[:-1]:
            self.assertEqual(found(way), {(job[way], MAIN | WORKER)})
        joined = self.stacks(1).samples[0].time
        wait_until(lambda: self.stacks().samples[-1].time > joined + 3)
        late = [s for s in self.end().inside("as_rank") if s.time > joined + 1.5]
        self.assertEqual(late, [])

    def test_each_of_500_threads_and_64_workers_gets_its_turn(self):
        self.play("crowd", stack_hz=200)

        def count(function):
            return len({sample.thread for sample in self.stacks().inside(function)})

        wait_until(lambda: (count("recursive"), count("by_fork")) == (500, 64))
        self.assertEqual(self.end().notes, [])

    @pytest.mark.sanitized
    @pytest.mark.threads
    def test_threads_forks_execs_and_exits_harm_neither_side(self):
        self.play("churn", stack_hz=1000)

        def seen():
            stacks = self.stacks()
            workers = {s.thread for s in stacks.samples if s.flags & WORKER}
            return len(workers), len({s.thread for s in stacks.samples} - workers), stacks.notes

        def has_seen_enough():
            workers, threads, notes = seen()
            return notes or workers > 12 and threads > 40

        wait_until(lambda: has_seen_enough() or self.job.poll() is not None, seen)
        stacks = self.end()
        self.assertEqual(stacks.notes, [])
        self.assertEqual({sample.functions[-1] for sample in stacks.inside("churn")}, {"<module>"})

    def test_a_stopped_process_is_read_and_stays_stopped(self):
        job = self.play("gil")
        os.kill(job["pid"], signal.SIGSTOP)
        count = len(self.stacks().inside("gil"))
        wait_until(lambda: len(self.stacks().inside("gil")) > count + 20)
        self.assertIn("T (stopped)", Path(f"/proc/{job['pid']}/status").read_text())
        os.kill(job["pid"], signal.SIGCONT)
        self.end()

    def test_a_full_table_says_so_once_and_still_takes_a_stack_that_stays(self):
        self.play("varied", stack_hz=500, drop_oldest=True, max_file_mb=1)
        wait_until(lambda: self.stacks().notes)
        self.job.stdin.close()
        self.job.stdin = None
        wait_until(
            lambda: any(s.functions.count("recursive") == 101 for s in self.stacks().samples)
        )
        (note,) = self.stacks().notes
        self.assertIn("distinct stack frames", note)
        frames = {s.frames[depth:] for s in self.stacks().samples for depth in range(len(s.frames))}
        self.assertLessEqual(len(frames), 4096)

    def test_a_rate_of_0_takes_none(self):
        self.play("still", stack_hz=0)
        self.assertEqual(self.end().samples, [])

    def embed(self, library):
        program = self.folder / "embed"
        run("cc", "-D_GNU_SOURCE", JOBS / "embed_python.c", "-o", program, "-ldl")
        self.begin(program, library, "import os\ndef embedded(): os.read(0, 1)\nembedded()")

    def test_a_program_that_loads_python_later(self):
        library = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
        if ".so" not in library.suffixes or not library.exists():
            self.skipTest("this Python has no shared library")
        self.embed(library)
        wait_until(lambda: self.stacks().inside("embedded"))
        self.assertEqual(self.end().inside("embedded")[0].functions, ["embedded", "<module>"])

    def test_a_version_that_is_not_known_is_said_once(self):
        source, library = self.folder / "future.c", self.folder / "libpython3.99.so"
        source.write_text(
            'char _PyRuntime[4096] = "xdebugpy", PyCode_Type[8]; long Py_Version = 0x036300f0;'
            "void Py_GetVersion(void) {} void Py_Initialize(void) {}"
            "int getchar(void); int PyRun_SimpleString(char *text) { return getchar() >= 0; }"
        )
        run("cc", "-shared", "-fPIC", "-Wl,--hash-style=sysv", source, "-o", library)
        self.embed(library)
        wait_until(lambda: self.stacks().notes)
        (note,) = self.end().notes
        self.assertIn("CPython 3.9 to 3.14, and this one is 3.99", note)

    def test_in_namespaces_of_its_own_threads_have_the_ids_that_the_job_sees(self):
        unshare = ["unshare", "--pid", "--mount", "--fork", "--mount-proc"]
        if run(*unshare, "true", status=None).returncode:
            self.skipTest("making namespaces needs root")
        job = self.play("gil", wrapper=unshare)
        wait_until(lambda: self.stacks().inside("hog") and self.stacks().inside("gil"))
        stacks = self.end()
        self.assertEqual({sample.thread for sample in stacks.inside("hog")}, {job["hog"]})
        self.assertEqual({sample.thread for sample in stacks.inside("gil")}, {1})


@pytest.mark.parallel
class Forbidden(PythonCase):
    def doctor(self, *wrapper):
        lines = run(*wrapper, DDPTRACE, "doctor", "--python", self.python, "-o", self.out).stdout
        return " ".join(lines[lines.index("\nstacks") :].split())

    def assert_said_once(self):
        wait_until(lambda: self.stacks().notes)
        (note,) = self.end().notes
        self.assertRegex(note, "may not read the memory of the job.*ddptrace doctor")

    def test_doctor_reads_a_stack_where_it_may(self):
        self.assertRegex(self.doctor(), r"^stacks ok read from Python 3\.\d+.* libdw ok")

    def test_by_a_seccomp_filter_that_refuses_or_kills(self):
        deny = self.folder / "deny_reading"
        run("cc", JOBS / "deny_reading.c", "-o", deny)
        for how in ("refuse", "kill"):
            self.out = self.folder / how
            self.begin(self.python, SHAPES, "gil", wrapper=[deny, how])
            self.assert_said_once()
            self.assertEqual(self.stacks().samples, [])
            self.assertRegex(self.doctor(deny, how), "^stacks partly .* seccomp profile")

    def test_by_a_job_that_makes_itself_undumpable(self):
        as_anyone = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
        self.begin(self.python, SHAPES, "undumpable", wrapper=as_anyone)
        self.assert_said_once()
