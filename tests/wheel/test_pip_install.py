"""ddptrace as pip installs it, in a fresh environment outside the checkout."""

import json
import os
import re
import shutil
import sys
import unittest
import unittest.mock

from browser import Browser
from gpusim import Fault, Job, simulate
from harness import BUILD, HYDRA, JOBS, ROOT, TORCH_PYTHON, Case, finish, named, run, wait_until
from pythons import DOWNLOADS
from wheels import new_environment, wheel_for

MPI_LOOP = BUILD / "tests/jobs/mpi_loop"
TOOLS_PYTHON = DOWNLOADS / "wheel-tools/bin/python"


def lend_packages(python, prefix):
    """As if that Python's packages were installed in the environment too."""
    ask = "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep='\\n')"
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "lent.pth").write_text(run(python, "-c", ask).stdout)


class Installed(Case):
    def check_job(self, prefix, launcher, job, collective):
        """Rank 1 is slow."""
        program, out = prefix / "bin/ddptrace", self.folder / f"run-{len(os.listdir(self.folder))}"
        record = [program, "record", "-o", out, "--"]
        running = self.background(*launcher, "-n", 2, *record, *job, cwd=self.folder)
        wait_until(lambda: any(out.glob("*.ddpt")) or running.poll() is not None)
        watched = run(program, "watch", "--interval", 0.5, "--format", "json", out).stdout
        finish(running)
        self.assertIn([1], [named(json.loads(line)) for line in watched.splitlines()])
        run(program, "merge", out, "-o", out / "merged.json")
        self.assertIn(collective, (out / "merged.json").read_text())
        (out / "merged.json").unlink()
        result = json.loads(run(program, "report", "--format", "json", out).stdout)
        self.assertEqual(named(result), [1])
        return result

    def check_everything(self, prefix):
        self.assertEqual((prefix / "bin/ddptrace").read_bytes()[:4], b"\x7fELF")
        self.check_job(prefix, ["mpirun"], [MPI_LOOP, "allreduce", 150, 1, 40], "mpi:allreduce")
        script = shutil.copy(ROOT / "examples/torch_train.py", self.folder)
        job = [TORCH_PYTHON, script, "--slow-rank", 1, "--steps", 80]
        result = self.check_job(prefix, ["mpirun"], job, "gloo:allreduce")
        self.assertEqual(result["findings"][0]["where"]["function"], "collate")
        ask = "import ddptrace, sys; print(ddptrace.report(sys.argv[1])['world_size'])"
        last_run = max(self.folder.glob("run-*"), key=os.path.getmtime)
        self.assertEqual(run(prefix / "bin/python", "-c", ask, last_run).stdout, "2\n")

    def from_wheel(self):
        return new_environment(self.folder / "an env", "--no-index", wheel_for())

    def test_from_the_wheel(self):
        prefix = self.from_wheel()
        self.check_everything(prefix)
        run(prefix / "bin/python", "-m", "pip", "uninstall", "-y", "ddptrace")
        self.assertEqual([path for path in prefix.rglob("*ddptrace*") if path.is_file()], [])

    @unittest.skipUnless((ROOT / ".git").exists(), "this is no git checkout")
    def test_from_a_git_url(self):
        prefix = new_environment(self.folder / "env", f"git+{ROOT.as_uri()}")
        (tags,) = prefix.glob("lib/*/site-packages/ddptrace-*.dist-info/WHEEL")
        self.assertIn("manylinux", tags.read_text())
        self.check_everything(prefix)

    def test_from_the_checkout_with_the_machines_own_compiler(self):
        with unittest.mock.patch.dict("harness.ENVIRONMENT", CFLAGS="-O0", EXTRA_FLAGS=""):
            prefix = new_environment(self.folder / "env", "--config-settings=native=true", ROOT)
        self.assertIn("/libcjson.so", run("ldd", prefix / "bin/ddptrace").stdout)
        self.assertFalse((prefix / "libexec/ddptrace/bundled").exists())
        self.check_job(prefix, ["mpirun"], [MPI_LOOP, "allreduce", 150, 1, 40], "mpi:allreduce")

    def test_into_a_target_folder(self):
        target = self.folder / "target"
        run(sys.executable, "-m", "pip", "install", "--no-index", "--target", target, wheel_for())
        job = [sys.executable, "-c", "import ddptrace; ddptrace.step(); ddptrace.step()"]
        words = [sys.executable, "-m", "ddptrace", "record", "-o", self.out, "--", *job]
        run(*words, env={"PYTHONPATH": target})
        steps = [
            event for event in self.merge(self.out)["traceEvents"] if event.get("cat") == "step"
        ]
        self.assertEqual(len(steps), 2)

    @unittest.skipUnless(shutil.which("mpicc.mpich"), "MPICH is not installed")
    def test_either_mpi_is_recorded_and_doctors_line_builds_the_link(self):
        prefix = self.from_wheel()
        program, job = prefix / "bin/ddptrace", self.folder / "mpich_loop"
        run("mpicc.mpich", JOBS / "mpi_loop.c", "-o", job)
        self.check_job(prefix, HYDRA, [job, "allreduce", 150, 1, 40], "mpi:allreduce")

        simulate(Job(layers=4, faults=[Fault(2, "compute")])).write(self.out)
        doctor = [program, "doctor", "-o", self.folder / "doctor"]
        command = re.search("build it with: mpicc (.*)", run(*doctor).stdout)[1]
        shared = [program, "report", "--mpi", self.out]
        self.assertIn(command, run("mpirun", "-n", 2, *shared, status=1).stderr)
        for compiler, launcher in (("mpicc", ["mpirun"]), ("mpicc.mpich", HYDRA)):
            run("sh", "-c", f"{compiler} {command}")
            self.assertEqual(run(*launcher, "-n", 2, *shared).stdout.count("holds up the job"), 1)
        self.assertNotIn("build it with", run(*doctor).stdout)

    def test_the_python_page_runs_and_the_report_shows_in_a_notebook(self):
        prefix = self.from_wheel()
        lend_packages(TOOLS_PYTHON, prefix)
        simulate(Job(layers=4, faults=[Fault(2, "compute")])).write(self.out)
        page = (ROOT / "docs/python.md").read_text()
        example = re.search(r"(?s)```python\n(import ddptrace\n\nreport = .*?)```", page)[1]
        script = example + (JOBS / "report_tables.py").read_text()
        run(prefix / "bin/python", "-c", script, cwd=self.folder)

        # The frame's text can be read only once the sandbox allows it.
        notebook = self.folder / "notebook.html"
        self.assertIn('sandbox="allow-scripts"', notebook.read_text())
        browser = Browser()
        self.addCleanup(browser.close)
        browser.open(notebook)
        self.assertEqual(browser.complaints(), [])
        notebook.write_text(notebook.read_text().replace("scripts", "scripts allow-same-origin", 1))
        browser.open(notebook)
        shown = browser.evaluate("document.querySelector('iframe').contentDocument.body.innerText")
        self.assertRegex(shown, "Rank 2 .*holds up the job")
