"""What the wheels hold, and that they run on the machines that their tags promise."""

import json
import shutil
import sys
import tarfile
import unittest
import zipfile
from pathlib import Path

from gpusim import Fault, Job, simulate
from harness import BUILD, DDPTRACE, JOBS, ROOT, SHARED, TRACES, Case, finish, run, wait_until
from pythons import DOWNLOADS
from wheels import HOST, unpack, wheel_for

MACHINES = ("x86_64", "aarch64")
OLD_GLIBC = DOWNLOADS / "glibc-2.17/x86_64-conda-linux-gnu/sysroot/lib64"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def json_report(program, *inputs):
    return json.loads(run(*program, "report", "--format", "json", *inputs).stdout)


class Contents(Case):
    def test_auditwheel_confirms_both_tags(self):
        for machine in MACHINES:
            wheel, tag = wheel_for(machine), f"manylinux_2_17_{machine}"
            shown = run(DOWNLOADS / "wheel-tools/bin/auditwheel", "show", wheel).stdout
            self.assertIn(f'consistent with the following platform tag: "{tag}"', squeeze(shown))
            self.assertIn(tag, wheel.name)

    def test_each_has_the_licences_and_needs_no_package(self):
        for machine in MACHINES:
            wheel = zipfile.Path(wheel_for(machine))
            (info,) = (each for each in wheel.iterdir() if each.name.endswith(".dist-info"))
            for name in "bzip2 cJSON GCC glibc ISA-L libarchive SQLite xz zlib zstd".split():
                self.assertIn("copyright", (info / "licenses" / name).read_text().lower())
            lines = (info / "METADATA").read_text().splitlines()
            needed = [line for line in lines if line.startswith("Requires-Dist")]
            self.assertEqual([line for line in needed if "extra ==" not in line], [])
            self.assertTrue((wheel / "ddptrace/py.typed").exists())

    def test_glibc_does_the_copying_and_not_the_compilers_runtime(self):
        for machine in MACHINES:
            program = unpack(wheel_for(machine), self.folder / machine)
            for file in (program, program.parents[1] / "libexec/ddptrace/libddptrace.so"):
                symbols = run("readelf", "-W", "--dyn-syms", file).stdout
                self.assertIn("UND memcpy@GLIBC", symbols)

    def test_the_source_distribution_can_be_built_from(self):
        build = "import backend, sys; print(backend.build_sdist(sys.argv[1]))"
        backend = {"PYTHONPATH": ROOT / "packaging/wheel"}
        name = run(sys.executable, "-B", "-c", build, self.folder, env=backend).stdout.strip()
        with tarfile.open(self.folder / name) as sdist:
            members = {member.partition("/")[2] for member in sdist.getnames()}
        needed = {"PKG-INFO", "pyproject.toml", "packaging/wheel/backend.py", "python/ddptrace"}
        self.assertEqual(needed - members, set())


def squeeze(text):
    return " ".join(text.split())


class OtherMachines(Case):
    def inputs(self):
        """One of each library's formats, and the shared files."""
        job = self.folder / "job"
        simulate(Job(layers=4, faults=[Fault(2, "compute")])).write(job)
        packed = [shutil.make_archive(str(job), kind, job) for kind in ("zip", "xztar", "bztar")]
        shared = [*SHARED.glob("hangs/*/"), *SHARED.glob("nsight/*.gz"), *TRACES.glob("single/*")]
        jobs = [folder for folder in TRACES.glob("*-*") if folder.is_dir()]
        return [job, *packed, *jobs, *shared]

    def assert_same_answers(self, program):
        for path in self.inputs():
            with self.subTest(Path(path).name):
                self.assertEqual(json_report(program, path), json_report([DDPTRACE], path))

    def test_the_hosts_wheel_gives_the_native_answers(self):
        self.assert_same_answers([unpack(wheel_for(), self.folder / "wheel")])

    @unittest.skipUnless(HOST == "x86_64" and shutil.which(QEMU[0]), "needs QEMU on x86-64")
    def test_aarch64_gives_the_same_answers(self):
        self.assert_same_answers([*QEMU, unpack(wheel_for("aarch64"), self.folder / "wheel")])

    def on_old_glibc(self, program):
        run("patchelf", "--set-interpreter", OLD_GLIBC / "ld-linux-x86-64.so.2", program)
        search = f"{OLD_GLIBC}:$ORIGIN/../libexec/ddptrace/bundled"
        run("patchelf", "--force-rpath", "--set-rpath", search, program)
        return [program]

    @unittest.skipUnless(HOST == "x86_64" and OLD_GLIBC.is_dir(), "needs micromamba on x86-64")
    def test_glibc_2_17_gives_the_same_answers_and_records(self):
        program = self.on_old_glibc(unpack(wheel_for(), self.folder / "wheel"))
        self.assert_same_answers(program)

        (zig,) = DOWNLOADS.glob("zig/lib/*/site-packages/ziglang/zig")
        job, cache = self.folder / "steps", {"ZIG_GLOBAL_CACHE_DIR": self.folder / "cache"}
        target = ["-target", "x86_64-linux-gnu.2.17"]
        run(zig, "cc", *target, "-O1", JOBS / "marks_steps.c", "-o", job, env=cache)
        self.on_old_glibc(job)
        printed = run(*program, "record", "-o", self.out, "--", job).stdout
        self.assertEqual(printed, "2.17\n")
        run(*program, "merge", self.out, "-o", self.folder / "merged.json")
        self.assertEqual((self.folder / "merged.json").read_text().count('"cat":"step"'), 10)

        slow, told = self.folder / "slow", self.folder / "told"
        loop = [BUILD / "tests/jobs/mpi_loop", "allreduce", 100, 1, 40]
        job = self.background("mpirun", "-n", 2, *program, "record", "-o", slow, "--", *loop)
        wait_until(lambda: any(slow.glob("*.ddpt")))
        run(*program, "watch", "--interval", 0.5, "--on-finding", f"cat >>{told}", slow)
        finish(job)
        self.assertIn("slow_rank", told.read_text())
