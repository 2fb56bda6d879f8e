"""`record` around programs that make no collective: it must be as if it were not there."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (
    BUILD,
    ROOT,
    SANITIZED,
    Case,
    column,
    events_by_rank,
    finish,
    report,
    run,
    wait_until,
)

SHOW_RANKS = ["sh", "-c", "echo $RANK $WORLD_SIZE $LOCAL_RANK $MASTER_ADDR $MASTER_PORT"]
COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMAX])
print("ready", flush=True)
count = 0
while signal.sigwaitinfo([signal.SIGRTMIN, signal.SIGRTMAX]).si_signo == signal.SIGRTMIN:
    count += 1
print(count)
"""


def two_hosts(rank):
    return {
        "OMPI_COMM_WORLD_RANK": rank,
        "OMPI_COMM_WORLD_SIZE": 2,
        "OMPI_COMM_WORLD_LOCAL_RANK": 0,
        "OMPI_COMM_WORLD_LOCAL_SIZE": 1,
    }


@pytest.mark.parallel
@pytest.mark.sanitized
class Launcher(Case):
    def test_streams_and_status_pass_through(self):
        process = self.background(
            *self.record("sh", "-c", "cat; echo err >&2; exit 7"), stdin=subprocess.PIPE
        )
        result = finish(process, 7, stdin="in\n")
        self.assertEqual(result.stdout, "in\n")
        self.assertTrue(result.stderr.startswith("err\n"))
        self.assertEqual(column(report(self.out), "ended"), ["exit status 7"])

    def test_death_by_signal_passes_through(self):
        run(*self.record("sh", "-c", "kill -USR2 $$"), status=-signal.SIGUSR2)
        self.assert_warns(report(self.out), f"killed by signal {int(signal.SIGUSR2)}")

    def test_a_missing_command_exits_127(self):
        self.assertIn("no-such", run(*self.record("no-such-program"), status=127).stderr)

    def test_a_signal_arrives_once_however_it_was_sent(self):
        for send in (os.kill, os.killpg):
            process = self.background(*self.record(sys.executable, "-c", COUNT_SIGNALS))
            process.stdout.readline()
            send(process.pid, signal.SIGRTMIN)  # real-time signals queue, so a copy would show
            os.kill(process.pid, signal.SIGRTMAX)
            self.assertEqual(finish(process).stdout, "1\n")

    def test_a_stop_request_stops_the_command_and_then_the_launcher(self):
        command = self.record("sh", "-c", "echo $$; read line; echo $line")
        # In a session of its own the group would be orphaned, and the kernel would not stop it.
        process = self.background(
            *command, stdin=-1, start_new_session=False, preexec_fn=os.setpgrp
        )
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGTSTP)
        self.assertTrue(os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]))
        self.assertIn("stopped", Path(f"/proc/{pid}/status").read_text())
        self.assertNotIn("read line", Path(f"/proc/{process.pid}/cmdline").read_text())
        process.send_signal(signal.SIGCONT)
        self.assertEqual(finish(process, stdin="on\n").stdout, "on\n")

    def test_the_command_inherits_signal_state_and_no_descriptor(self):
        def prepare():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            plain = run(*command, preexec_fn=prepare).stdout
            self.assertEqual(run(*self.record(*command), preexec_fn=prepare).stdout, plain)

    def test_sigkill_to_the_launcher_takes_the_command(self):
        process = self.background(*self.record("sh", "-c", "echo ready; exec sleep 600"))
        process.stdout.readline()
        process.kill()
        self.assertEqual(finish(process, -signal.SIGKILL).stdout, "")

    def test_a_folder_that_cannot_be_made_costs_only_the_trace(self):
        result = run(*self.record("echo", "ran", out="/proc/nowhere/run"))
        self.assertEqual(result.stdout, "ran\n")
        self.assertIn("unrecorded: /proc/nowhere/run", result.stderr)

    def test_a_wrong_config_stops_before_the_job(self):
        result = run(*self.record("echo", "ran", config={"detial": "full"}), status=1)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, 'config.json: unknown key "detial"')

    def test_every_preset_loads(self):
        presets = sorted((ROOT / "configs").glob("*.json"))
        self.assertEqual([path.stem for path in presets], ["full", "light", "window"])
        for preset in presets:
            self.assertEqual(run(*self.record("echo", "ran", config=preset)).stdout, "ran\n")

    def test_an_empty_run_says_why(self):
        self.assertIn("no process was seen to use", run(*self.record("true")).stderr)
        self.assert_warns(report(self.out), ".ddpt", "nothing was captured")
        (self.folder / "a.c").write_text("int main(void) { return 0; }")
        run("cc", "-static", "a.c", cwd=self.folder)
        self.assertIn("linked statically", run(*self.record(self.folder / "a.out")).stderr)

    def test_of_the_environment_only_nccl_settings_are_kept(self):
        cpu = min(os.sched_getaffinity(0))
        command = self.record(BUILD / "tests/jobs/mpi_loop", "allreduce", 1, 0, 0)
        environment = {"NCCL_ALGO": "Ring", "API_TOKEN": "hunter2"}
        run("mpirun", "-n", 1, "taskset", "-c", cpu, *command, env=environment)
        trace = self.merge(self.out)
        (start,) = [e["args"] for e in events_by_rank(trace)[0] if e["name"] == "start"]
        self.assertEqual(start["nccl"]["NCCL_ALGO"], "Ring")
        self.assertEqual((start["host"], start["affinity"]), (socket.gethostname(), str(cpu)))
        self.assertNotIn("hunter2", repr(trace))

    def test_another_sitecustomize_still_runs(self):
        (self.folder / "sitecustomize.py").write_text("print('theirs')")
        script = "import sys, sitecustomize; print(sitecustomize.__file__, sys.path)"
        command, environment = [sys.executable, "-c", script], {"PYTHONPATH": self.folder}
        plain = run(*command, env=environment).stdout
        self.assertEqual(run(*self.record(*command), env=environment).stdout, plain)

    def test_an_unknown_pytorch_is_left_alone(self):
        (self.folder / "torch.py").write_text("answer = 42")
        script = "import torch; print(torch.answer)"
        result = run(*self.record(sys.executable, "-c", script), cwd=self.folder)
        self.assertEqual(result.stdout, "42\n")
        self.assertIn("PyTorch was imported", result.stderr)

    def test_a_program_built_with_asan_runs(self):
        (self.folder / "a.c").write_text("int main(void) { return 5; }")
        run("cc", "-fsanitize=address", "a.c", cwd=self.folder)
        run(*self.record(self.folder / "a.out"), env={"ASAN_OPTIONS": "detect_leaks=0"}, status=5)

    def test_the_build_works_from_a_path_with_spaces(self):
        moved = self.folder / "a b"
        for part in ("bin", "lib", "share"):
            shutil.copytree(BUILD / part, moved / part)
        command = self.record(BUILD / "tests/jobs/mpi_loop", "allreduce", 3, 0, 0)
        run("mpirun", "-n", 2, moved / "bin/ddptrace", *command[1:])
        self.assertEqual(report(self.out)["collectives"]["matched"], 3)

    def test_the_library_needs_only_libc(self):
        needed = run("readelf", "-d", BUILD / "lib/libddptrace.so").stdout
        names = {
            line.split("[")[1].split(".")[0] for line in needed.splitlines() if "NEEDED" in line
        }
        allowed = {"libc", "libdl", "libpthread"} | (
            {"libasan", "libubsan"} if SANITIZED else set()
        )
        self.assertLessEqual({name for name in names if not name.startswith("ld-")}, allowed)


@pytest.mark.parallel
@pytest.mark.sanitized
class Variables(Case):
    def test_mpirun_ranks_agree(self):
        lines = sorted(line.split() for line in self.mpirun(3, *SHOW_RANKS).stdout.splitlines())
        port = lines[0][4]
        self.assertEqual(lines, [[r, "3", r, "127.0.0.1", port] for r in "012"])
        self.assertEqual(sorted(path.suffix for path in self.out.iterdir()), [".ddpt"] * 3)

    def test_alone_is_rank_0_of_1(self):
        self.assertRegex(run(*self.record(*SHOW_RANKS)).stdout, r"^0 1 0 127.0.0.1 \d+$")
        unset = run(*self.record(*SHOW_RANKS, config={"set_environment": False}))
        self.assertEqual(unset.stdout, "\n")

    def test_a_launcher_as_the_command_gets_no_ranks(self):
        self.assertEqual(run(*self.record("mpirun", "-n", 1, *SHOW_RANKS)).stdout, "\n")

    def test_what_is_set_stays_and_a_flag_beats_it(self):
        given = two_hosts(1) | {"LOCAL_RANK": 5, "MASTER_ADDR": "given", "MASTER_PORT": 1234}
        self.assertEqual(run(*self.record(*SHOW_RANKS), env=given).stdout, "1 2 5 given 1234\n")
        flags = ["--master-addr", "flag", "--master-port", "99"]
        result = run(*self.record(*SHOW_RANKS, flags=flags), env=given)
        self.assertEqual(result.stdout, "1 2 5 flag 99\n")

    def test_srun_names_the_first_host(self):
        slurm = {"SLURM_PROCID": 9, "SLURM_STEP_NUM_TASKS": 16, "SLURM_LOCALID": 1}
        slurm["SLURM_STEP_NODELIST"] = "gpu[03-04]"
        result = run(*self.record(*SHOW_RANKS, config={"rendezvous_timeout_s": 0}), env=slurm)
        self.assertRegex(result.stdout, r"^9 16 1 gpu03 \d+$")

    def test_localhost_is_never_guessed_for_several_hosts(self):
        command = self.record(
            "sh", "-c", "echo ${MASTER_ADDR-unset}", config={"rendezvous_timeout_s": 0}
        )
        result = run(*command, env=two_hosts(1))
        self.assertEqual(result.stdout, "unset\n")
        self.assertIn("--master-addr", result.stderr)


@pytest.mark.parallel
@pytest.mark.sanitized
class ProbePort(Case):
    def test_it_answers_only_the_token_and_only_with_times(self):
        self.background(*self.record("sleep", 600), env=two_hosts(0))
        wait_until(lambda: list(self.out.glob(".ddptrace-hub-????????")))
        (path,) = self.out.glob(".ddptrace-hub-????????")
        self.assertEqual(path.stat().st_mode & 0o077, 0)
        hub = json.loads(path.read_text())
        token = hub["token"].encode()

        def question(key, number):
            return struct.pack("<32sQQq", key, 1, 0, number)

        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.settimeout(60)
            udp.connect(("127.0.0.1", hub["probe_port"]))
            before = time.monotonic_ns()
            for wrong in (
                b"",
                question(b"0" * 32, 1),
                question(token, 2)[:-1],
                question(token, 3) * 2,
            ):
                udp.send(wrong)
            udp.send(question(token, 4))
            echo, monotonic, _ = struct.unpack("<qqq", udp.recv(1000))
        self.assertEqual(echo, 4)
        self.assertTrue(before <= monotonic <= time.monotonic_ns())
