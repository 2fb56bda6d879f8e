"""`ddptrace doctor`, and building with no CUDA toolkit."""

import re
import shutil

import pytest
from test_record_clocks import fake

from gpu_rig import NVIDIA, needs_toolkit, on_rig
from harness import BUILD, DDPTRACE, ROOT, SANITIZED, SECOND, TORCH_PYTHON, Case, ddptrace, run

NO_PYTHON = ("--python", "false")


def findings(text):
    return {m[1]: (m[2], m[3]) for m in re.finditer(r"^(\w+) +(\w+) +(.*)$", text, re.M)}


@pytest.mark.parallel
class Doctor(Case):
    def doctor(self, *options, env=None, wrapper=()):
        return findings(run(*wrapper, DDPTRACE, "doctor", "-o", self.out, *options, env=env).stdout)

    def test_this_machine(self):
        found = self.doctor("--python", TORCH_PYTHON)
        topics = {"ddptrace", "output", "clock", "PyTorch", "driver", "CUPTI", "NCCL", "MPI"}
        self.assertLessEqual(topics, set(found))
        self.assertEqual(
            {found[key][0] for key in ("ddptrace", "output", "PyTorch", "MPI")}, {"ok"}
        )
        self.assertIn("gloo", found["PyTorch"][1])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_mpi_beside_the_launcher_comes_first(self):
        for folder in ("bin", "lib"):
            (self.folder / folder).mkdir()
        (self.folder / "bin/mpiexec").touch(0o755)
        source = self.folder / "mpi.c"
        source.write_text("int MPI_Get_library_version(char *text) { *text = 'Z'; return 0; }")
        run("cc", "-shared", "-fPIC", source, "-o", self.folder / "lib/libmpi.so.12")
        found = self.doctor(*NO_PYTHON, env={"PATH": f"{self.folder}/bin:/usr/bin"})
        self.assertRegex(found["MPI"][1], f"^Z at {self.folder}/")

    @pytest.mark.sanitized
    def test_a_driver_that_crashes_and_a_folder_that_is_a_file(self):
        source = self.folder / "crash.c"
        source.write_text("#include <signal.h>\nint cuInit(void) { return raise(SIGKILL); }")
        run("cc", "-shared", "-fPIC", source, "-o", self.folder / "libcuda.so.1")
        self.out = source / "run"
        found = self.doctor("--python", "no-such-python", env={"LD_LIBRARY_PATH": self.folder})
        self.assertEqual(found["driver"], ("none", "crashed when asked (Killed)"))
        self.assertEqual(found["output"][0], "broken")
        self.assertEqual(found["PyTorch"], ("none", "no-such-python cannot be run"))

    @needs_toolkit
    @pytest.mark.sanitized
    def test_a_machine_with_a_gpu(self):
        found = self.doctor(*NO_PYTHON, wrapper=on_rig())
        self.assertEqual({found[key][0] for key in ("driver", "NVML", "CUPTI", "NCCL")}, {"ok"})
        self.assertIn("8 GPUs; the first is the Simulated GPU", found["driver"][1])
        others = {"CUDA_INJECTION64_PATH": "nsight.so", "NCCL_PROFILER_PLUGIN": "inspector"}
        found = self.doctor(*NO_PYTHON, env=others, wrapper=on_rig("2.27"))
        self.assertEqual(found["CUPTI"], ("none", "CUDA_INJECTION64_PATH belongs to nsight.so"))
        self.assertRegex(found["NCCL"][1], "2.27.5 at .* plugin is inspector")

    @needs_toolkit
    @pytest.mark.sanitized
    def test_the_interface_of_each_real_nccl(self):
        for release, words in (
            ("2.21", "older than"),
            ("2.26", "v3"),
            ("2.27", "v4"),
            ("2.28", "v5"),
        ):
            if (NVIDIA / f"nccl-{release}").exists():
                env = {"LD_LIBRARY_PATH": NVIDIA / f"nccl-{release}/lib"}
                self.assertRegex(
                    self.doctor(*NO_PYTHON, env=env)["NCCL"][1], f"^{release}.*{words}"
                )

    @pytest.mark.sanitized
    def test_under_mpirun_each_clock_is_compared(self):
        doctor = [DDPTRACE, "doctor", "-o", self.out, *NO_PYTHON]
        text = run("mpirun", "-n", 2, *doctor, ":", "-n", 1, *fake(-3 * SECOND), *doctor).stdout
        self.assertEqual(sorted(re.findall(r"^Host .*, rank (\d):", text, re.M)), ["0", "2"])
        offset = re.search(r"^clock +ok +(\S+) s \+/-", text, re.M)
        self.assertAlmostEqual(float(offset[1]), -3, delta=0.5)
        self.assertFalse(self.out.exists())

    @pytest.mark.sanitized
    def test_a_folder_that_is_not_shared(self):
        config = self.folder / "config.json"
        config.write_text('{"rendezvous_timeout_s": 1}')
        found = self.doctor("--config", config, *NO_PYTHON, env={"RANK": 1, "WORLD_SIZE": 2})
        self.assertEqual(found["clock"], ("partly", f"nothing came from rank 0 through {self.out}"))

    @pytest.mark.sanitized
    def test_wrong_usage(self):
        ddptrace("doctor", "extra", status=2)
        ddptrace("doctor", "--config", self.folder / "absent", status=1)

    def test_without_the_toolkit_make_builds_all_and_says_one_line(self):
        if SANITIZED:
            self.skipTest("the same as without sanitizers")
        build = self.folder / "build"
        for part in ("obj", "bin", "lib", "share"):
            shutil.copytree(BUILD / part, build / part)
        options = [f"BUILD={build}", f"CUDA_HOME={self.folder}"]
        printed = run("make", "-s", "-C", ROOT, *options, env={"MAKEFLAGS": ""}).stdout
        (line,) = (line for line in printed.splitlines() if not line.startswith("  make"))
        self.assertRegex(line, "No CUDA toolkit.*left out.*CUDA_HOME")
        libraries = {path.name for path in (build / "lib").iterdir()}
        self.assertEqual(libraries, {"libddptrace.so", "libddptrace-shard.so"})
