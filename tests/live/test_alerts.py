"""The alerts of `watch`, with a real Prometheus on loopback."""

import json
import os
import pty
import re
import signal
import socket
import unittest
import urllib.parse
import urllib.request
import zlib
from contextlib import suppress

import pytest

from harness import BUILD, DDPTRACE, ROOT, Case, ddptrace, finish, free_port, run, wait_until
from rank_files import RankFile

PROGRAMS = ROOT / os.environ.get("DDPTRACE_DOWNLOADS", "build") / "prometheus/usr/bin"
RULES = ROOT / "configs/monitoring/prometheus-rules.yml"
DASHBOARD = ROOT / "configs/monitoring/grafana-dashboard.json"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

needs_prometheus = unittest.skipUnless((PROGRAMS / "promtool").exists(), "no Prometheus")


def get(address, path, **query):
    """None while nothing answers there."""
    try:
        with DIRECT.open(f"http://{address}{path}?{urllib.parse.urlencode(query)}") as response:
            return response.read().decode()
    except OSError:
        return None


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def pid_in(rank_file):
    identity = zlib.decompressobj().decompress(rank_file.read_bytes()[40:])
    return int(re.search(rb'"pid":\s*(\d+)', identity)[1])


def write_hung_job(folder, host):
    for rank in range(2):
        file = RankFile(rank, 2)
        kind, time, fields, identity = file.records[0]
        identity = json.dumps(json.loads(identity) | {"host": host}).encode()
        file.records[0] = (kind, time, fields, identity)
        file.train(30)
        if rank == 0:
            file.call(30, 3.09)
        file.end(100)
        file.write(folder)


class Alerts(Case):
    def check_metrics(self, text):
        checker = self.background(PROGRAMS / "promtool", "check", "metrics", stdin=-1)
        finish(checker, stdin=text)

    def start_prometheus(self, target):
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "x", "static_configs": [{"targets": [target]}]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        self.prometheus = f"127.0.0.1:{free_port()}"
        self.background(
            PROGRAMS / "prometheus",
            f"--config.file={self.folder}/prometheus.yml",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address={self.prometheus}",
            "--log.level=error",
        )

    def query(self, expression):
        answer = get(self.prometheus, "/api/v1/query", query=expression)
        return json.loads(answer)["data"]["result"] if answer else []

    def firing(self, alert):
        found = self.query(f'ALERTS{{alertname="{alert}",alertstate="firing"}}')
        return [series["metric"].get("rank") for series in found]

    @needs_prometheus
    @pytest.mark.sanitized
    @pytest.mark.threads
    def test_prometheus_alerts_on_a_straggler_and_a_hang(self):
        target, told = f"127.0.0.1:{free_port()}", self.folder / "told"
        self.start_prometheus(target)
        options = ["--listen", target, "--hang-after=2", "--label=team=a", "--format=json"]
        options += ["--on-finding", f"cat >>{told}; echo noise; exit 7"]
        watch = self.background(DDPTRACE, "watch", *options, self.out, stdout=self.lines())
        loop = self.record(BUILD / "tests/jobs/mpi_long_run", 10**6, 0, 10**6, 80, -1)
        self.background("mpirun", "-n", 2, *loop, env={"OMPI_MCA_mpi_yield_when_idle": 1})

        wait_until(lambda: self.firing("DdptraceStraggler"), lambda: get(target, "/metrics"))
        self.assertEqual(self.firing("DdptraceStraggler"), ["1"])
        self.assertEqual(self.firing("DdptraceHang"), [])
        self.check_metrics(get(target, "/metrics"))
        (step,) = self.query('ddptrace_step_seconds{team="a"}')
        self.assertGreater(float(step["value"][1]), 0.079)
        for panel in json.loads(DASHBOARD.read_text())["panels"]:
            for query in panel["targets"]:
                text = query["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                wait_until(lambda text=text: self.query(text), lambda text=text: text)

        (path,) = self.out.glob("*rank1.ddpt")
        slow = pid_in(path)
        os.kill(slow, signal.SIGSTOP)
        self.addCleanup(os.kill, slow, signal.SIGKILL)
        wait_until(lambda: self.firing("DdptraceHang"), lambda: get(target, "/metrics"))
        (culprit,) = self.query("ddptrace_hang_culprit")
        self.assertEqual(culprit["metric"]["rank"], "1")
        watch.terminate()
        self.assertIn("noise\n", finish(watch).stderr)
        events = [json.loads(line) for line in told.read_text().splitlines()]
        (late,) = [event for event in events if event.get("kind") == "slow_rank"]
        (hang,) = [event for event in events if event["event"] == "hang"]
        self.assertEqual((late["ranks"], hang["culprit_ranks"]), ([1], [1]))
        lines = (self.folder / "lines").read_text().splitlines()
        self.assertIn("failed with status 7.", str([json.loads(line) for line in lines]))

    def lines(self):
        file = (self.folder / "lines").open("w")
        self.addCleanup(file.close)
        return file

    @needs_prometheus
    @pytest.mark.parallel
    def test_each_rule_fires_but_not_for_a_job_that_ended(self):
        series = {
            "ddptrace_hung": "1x90",
            'ddptrace_straggler{rank="1",host="h"}': "1x90",
            'ddptrace_finding_gain_ratio{kind="input"}': "0.3x90",
            "ddptrace_step_seconds": "1x50 2x40",
            "ddptrace_world_size": "2x90",
            "ddptrace_ranks_seen": "2x90",
            "ddptrace_ranks_silent": "1x90",
            "ddptrace_last_update_timestamp_seconds": "0x90",
            'ddptrace_status{status="running"}': "1x75 0x14",
            'ddptrace_status{status="waiting"}': "1x75 0x14",
            'ddptrace_status{status="ended"}': "0x75 1x14",
        }
        count = 'count(ALERTS{alertstate="firing"}) or vector(0)'
        expected = {"74m": len(re.findall("- alert:", RULES.read_text())), "85m": 0}
        test = {
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {"expr": count, "eval_time": at, "exp_samples": [{"labels": "{}", "value": value}]}
                for at, value in expected.items()
            ],
            "interval": "1m",
        }
        path = self.folder / "test.yml"
        path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
        run(PROGRAMS / "promtool", "check", "rules", RULES)
        run(PROGRAMS / "promtool", "test", "rules", path)

    @needs_prometheus
    @pytest.mark.parallel
    def test_the_jobs_text_stays_text_and_a_last_command_still_runs(self):
        host = f'a"\\}} $(touch {self.folder}/ran)'
        write_hung_job(self.out, host)
        file, told = self.folder / "job.prom", self.folder / "told"
        options = ["--once", "--prometheus", file, "--on-finding", f"sleep 0.3; cat >{told}"]
        ddptrace("watch", *options, self.out, umask=0o077)
        self.check_metrics(file.read_text())
        self.assertIn("\nddptrace_hung 1\n", file.read_text())
        self.assertEqual(file.stat().st_mode & 0o777, 0o644)
        self.assertEqual(json.loads(told.read_text())["ranks"][1]["host"], host)
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"run", "job.prom", "told"})

    @pytest.mark.parallel
    def test_a_commands_output_does_not_spoil_the_screen(self):
        write_hung_job(self.out, "h")
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        command = f"echo noise; echo noise >&2; touch {self.folder}/ran"
        streams = {"stdout": theirs, "stderr": theirs, "env": {"TERM": "xterm"}}
        ddptrace("watch", "--on-finding", command, self.out, **streams)
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while piece := os.read(ours, 1 << 16):
                shown += piece
        self.assertIn(b"allreduce", shown)
        self.assertNotIn(b"noise", shown)
        self.assertTrue((self.folder / "ran").exists())

    @pytest.mark.parallel
    def test_a_reader_never_sees_half_a_file(self):
        file = self.folder / "job.prom"
        self.background(DDPTRACE, "watch", "--prometheus", file, "--interval=0.001", self.out)
        wait_until(file.exists)
        versions = set()
        while len(versions) < 50:
            text = file.read_text()
            self.assertTrue(text.endswith("# TYPE ddptrace_hang_culprit gauge\n"), text)
            self.assertEqual(list(self.folder.glob("*.prom")), [file])
            versions.add(text)

    @pytest.mark.parallel
    def test_addresses(self):
        forms = {"0": "127.0.0.1", ":0": "127.0.0.1", "127.0.0.2:0": "127.0.0.2"}
        for address, host in (forms | ({"[::1]:0": "[::1]"} if has_ipv6() else {})).items():
            watch = self.background(DDPTRACE, "watch", "--listen", address, self.out)
            port = watch.stderr.readline().split()[-1]
            self.assertIn('status{status="no_job"} 1', get(f"{host}:{port}", "/metrics"))
            # All of 127/8 would reach one that listens everywhere.
            socket.create_server(("127.0.0.3", int(port))).close()
            taken = ddptrace("watch", "--listen", f"{host}:{port}", self.out, status=1)
            self.assertIn("in use", taken.stderr)
            watch.terminate()
            finish(watch)
        for address in ("", "127.0.0.1", "::1", "70000", "[::1]"):
            refused = ddptrace("watch", "--listen", address, self.out, status=None)
            self.assertIn("--listen takes", refused.stderr)

    @pytest.mark.parallel
    def test_a_file_that_cannot_be_written_is_told_of(self):
        file = self.folder / "metrics/job.prom"
        self.assertIn(str(file), ddptrace("watch", "--prometheus", file, self.out, status=1).stderr)
        write_hung_job(self.folder / "old", "h")
        ddptrace("watch", "--once", "--prometheus", "/dev/full", self.folder / "old", status=1)
        file.parent.mkdir()
        options = ["--prometheus", file, "--interval=0.05"]
        watch = self.background(DDPTRACE, "watch", *options, self.out)
        wait_until(file.exists)
        file.parent.rename(self.folder / "moved")
        self.assertIn("cannot write", watch.stderr.readline())
        file.parent.mkdir()
        wait_until(file.exists)
