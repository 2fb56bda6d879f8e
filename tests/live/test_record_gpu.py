"""The real collector, on real NCCL and the simulated GPU, through to merge and report."""

import os
import signal
from collections import Counter

import pytest

from gpu_rig import HOOKS_ALONE, INTERFACES, JOB, NVIDIA, RELEASES, RIG_ENVIRONMENT, GpuCase, on_rig
from harness import MS, column, ddptrace, kill_group, named, report, run, wait_until

# isort: split
import expected
from expected import of_category

LATE = ("slow=1", "host_ms=100")
CHANNELS_ALONE = {"cupti": False, "channel_timing": True}
LIGHT_THROUGHOUT = {"detail": "light", "sample_every": 1}


class RecordGpu(GpuCase):
    def check_everything(self, *options, nccl="newest", hooks=False, allowed=(), **settings):
        result = self.train("every_way=1", *LATE, *options, nccl=nccl, **settings)
        expected.check_run(self.events(), result, 12, 0 if hooks else INTERFACES[nccl])
        self.assertEqual((result["verdict"], named(result)), ("straggler", [1]))
        self.assert_only_warnings(result, *allowed)
        return result

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_each_interface_gives_every_fact_once_and_the_late_rank(self):
        for nccl in INTERFACES:
            with self.subTest(nccl):
                self.check_everything(nccl=nccl)

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_so_do_the_hooks_alone(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                self.check_everything(nccl=nccl, hooks=True, config=HOOKS_ALONE)

    @pytest.mark.threads
    def test_launches_from_a_thread_of_nccls(self):
        for nccl, config in (("newest", None), ("2.26", None), ("2.26", HOOKS_ALONE)):
            with self.subTest(nccl, config=config):
                self.check_everything("nonblocking=1", nccl=nccl, hooks=config, config=config)

    def test_each_release_of_cupti_is_decoded_by_its_own_iterator(self):
        # From 13.2 the iterator needs a driver. Those are held to their headers by the build.
        releases = sorted(path.name for path in NVIDIA.glob("cupti-*") if path.name < "cupti-13.2")
        self.assertLessEqual({"cupti-12.9", "cupti-13.0"}, set(releases))
        for release in releases:
            with self.subTest(release):
                self.check_everything(f"load={NVIDIA.parent}/rig/{release}/libcupti.so.13", ranks=2)

    @pytest.mark.parallel
    def test_copies_between_gpus(self):
        self.train(ranks=1, env={"RIG_PEER_COPIES": 1})
        copies = of_category(self.events()[0], "gpu_memcpy")
        self.assertEqual({(e["name"], e["args"]["bytes"]) for e in copies}, {("Memcpy PtoP", 4096)})
        self.assertEqual(len({event["args"]["correlation"] for event in copies}), 12)

    def test_a_slow_gpu_is_shown_with_its_clock_and_temperature(self):
        result = self.train("slow=2", "gpu_ms=200", env={"RIG_HOT_GPU": 2})
        self.assertEqual(named(result), [2])
        gpu = result["ranks"][2]["gpu"]
        self.assertEqual(gpu["uuid"], "GPU-02122232-4252-6272-8292-a2b2c2d2e2f2")
        self.assertEqual((gpu["device"], gpu["pci_address"]), (2, "0000:12:00.0"))
        self.assertEqual(gpu["throttled"], {"thermal (software)": 1})
        self.assertEqual(result["ranks"][0]["gpu"]["throttled"], {})
        text = ddptrace("report", self.out).stdout
        self.assertIn("1100 MHz (peers: 1980), 89 C (peers: 61); throttled by thermal", text)
        self.assertIn("SM clock (MHz)", {event["name"] for event in self.events()[2]})

    def test_readings_that_nvml_does_not_support_are_not_mentioned(self):
        self.assertEqual(named(self.train(*LATE, ranks=2, env={"RIG_NO_READINGS": 1})), [1])
        self.assertNotIn("reading", ddptrace("report", self.out).stdout)

    @pytest.mark.sanitized
    def test_without_nvml_the_gpu_is_still_named(self):
        result = self.train(*LATE, ranks=2, env={"RIG_NVML_FAILS": 1})
        self.assert_warns(result, "clock and temperature are not recorded")
        gpu = result["ranks"][0]["gpu"]
        self.assertEqual((gpu["model"], gpu["sm_clock_mhz"]), ("Simulated GPU", None))

    def test_dropped_and_untimed_kernels_are_counted_and_shift_no_join(self):
        for variable, reason in (("DROP", "CUPTI dropped them"), ("ZERO", "a time of zero")):
            for nccl, config in (("newest", None), ("2.26", None), ("newest", HOOKS_ALONE)):
                with self.subTest(variable, nccl=nccl, config=config):
                    faults = {f"RIG_{variable}_EVERY": 4}
                    result = self.train("steps=16", *LATE, nccl=nccl, config=config, env=faults)
                    self.assert_warns(result, "rank0", "4 records were lost", reason)
                    self.assert_warns(result, "rank0", "4 of 16 NCCL collectives have no times")
                    operations = of_category(self.events()[0], "collective")
                    untimed = [e["args"]["sequence"] for e in operations if e["ph"] == "i"]
                    self.assertEqual(untimed, [3, 7, 11, 15])
                    self.assertEqual((result["verdict"], named(result)), ("straggler", [1]))

    def test_channels_time_collectives_without_cupti(self):
        for nccl, abi in INTERFACES.items():
            with self.subTest(nccl):
                result = self.train("every_way=1", *LATE, nccl=nccl, config=CHANNELS_ALONE)
                by_rank = self.events()
                expected.check_keys(by_rank)
                expected.check_operations(by_rank[0], 0, 3, 12, abi)
                timers = [e["args"].get("timed_by") for e in of_category(by_rank[0], "collective")]
                # On a busy host NCCL's proxy thread now and then misses one.
                self.assertEqual(set(timers) - {None}, {"channels"})
                self.assertLess(timers.count(None), len(timers) / 10)
                if abi == 3:  # which gives no GPU times, so that a busy host can reorder calls
                    result = self.train(*LATE, nccl=nccl, config=CHANNELS_ALONE)
                self.assertEqual(named(result), [1])
                self.assert_warns(result, "all waiting counts as exposed")

    def test_kernels_beat_channels_and_nothing_counts_twice(self):
        self.check_everything(config={"channel_timing": True})

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_channels_cover_graph_replays_and_no_broadcast_shifts_them(self):
        for nccl, config in (
            ("2.30", {"channel_timing": True}),
            ("newest", CHANNELS_ALONE),
            ("2.27", CHANNELS_ALONE),
        ):
            with self.subTest(nccl, config=config):
                result = self.train("graph_from=2", "broadcast=1", *LATE, nccl=nccl, config=config)
                expected.check_keys(self.events())
                # On a busy host NCCL's proxy can miss a short kernel, so up to three may go.
                self.assertIn(result["collectives"]["matched"], (21, 22, 23, 24))
                self.assertEqual(named(result), [1])

    def test_channel_times_that_a_broadcast_has_shifted_are_refused(self):
        env = {"NCCL_ALLGATHERV_ENABLE": 1}
        options = ("broadcast=1", "graph_from=2", *LATE)
        result = self.train(*options, nccl="2.30", config=CHANNELS_ALONE, env=env)
        self.assertLessEqual(result["collectives"]["matched"], 4)
        self.assertIsNone(result["stall"])
        self.assert_warns(result, "may not report broadcasts")
        self.assert_warns(result, "times of other kernels", "NCCL_ALLGATHERV_ENABLE")

    def test_kernels_that_nccl_does_not_report_are_named_and_still_matched(self):
        env = {"NCCL_ALLGATHERV_ENABLE": 1}
        result = self.train(
            "broadcast=1", *LATE, nccl="2.30", config={"channel_timing": True}, env=env
        )
        self.assert_warns(result, "12 NCCL kernels belong to no", "mostly ncclDevKernel_Broadcast")
        self.assertEqual((named(result), result["collectives"]["matched"]), ([1], 24))

    @pytest.mark.parallel
    def test_graphs_with_no_kernel_records_give_no_verdict(self):
        result = self.train("graph_from=0", *LATE, config={"cupti": False})
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "in CUDA graphs are left out", "channel_timing")

    @pytest.mark.parallel
    def test_enqueue_times_alone_give_no_verdict(self):
        result = self.train(*LATE, config={"cupti": False})
        self.assertEqual(result["verdict"], "inconclusive")
        self.assertIn("could not be tied", result["summary"])
        self.assert_warns(result, "12 NCCL collectives cannot be timed", "channel_timing")
        expected.check_keys(self.events())

    def test_another_tool_keeps_cupti(self):
        for env, words in (
            ({"RIG_OTHER_TOOL": 1}, "another tool has CUPTI"),
            ({"CUDA_INJECTION64_PATH": "/opt/libToolsInjection64.so"}, "libToolsInjection64"),
            ({"RIG_CUPTI_VERSION": 140000}, "version 140000"),
        ):
            with self.subTest(words):
                result = self.train(*LATE, env=env, config={"channel_timing": True})
                self.assert_warns(result, "kernels are not recorded", words)
                self.assertEqual((column(result, "kernels"), named(result)), ([None] * 3, [1]))

    def test_another_nccl_plugin_stays_and_the_hooks_take_over(self):
        (self.folder / "nccl.conf").write_text("NCCL_PROFILER_PLUGIN=inspector\n")
        for env in (
            {"NCCL_PROFILER_PLUGIN": "inspector"},
            {"NCCL_CONF_FILE": self.folder / "nccl.conf"},
        ):
            note = "did not load ddptrace's plugin"
            result = self.check_everything(hooks=True, env=env, allowed=[note])
            self.assert_warns(result, note, "no algorithm")

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_cupti_is_handed_to_the_jobs_own_profiler(self):
        result = self.train("hand_over=7", *LATE)
        self.assert_warns(result, "from the time that torch.profiler started")
        self.assert_warns(result, " of 12 NCCL", "kernel records stop")
        self.assertLessEqual(set(column(result, "kernels")), set(range(28, 33)))
        self.assertEqual(named(result), [1])

    @pytest.mark.threads
    def test_a_forked_worker_and_a_quick_exit_lose_nothing(self):
        self.check_everything("fork=1", "quick_exit=1")
        self.assertEqual(len(list(self.out.glob("*.ddpt"))), 3)

    @pytest.mark.parallel
    def test_one_process_with_no_collective_is_recorded(self):
        result = self.train(ranks=1)
        self.assertEqual(column(result, "kernels"), [48])

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_a_burst_waits_for_room_in_a_small_buffer(self):
        result = self.train("kernels=500", "kernel_us=0", ranks=2, config={"buffer_kb": 256})
        losses = [w.split(": ")[1].split()[0] for w in result["warnings"] if "were lost" in w]
        self.assertGreaterEqual(sum(column(result, "kernels")) + sum(map(int, losses)), 12000)
        self.assertEqual(column(result, "collectives"), [12, 12])

    @pytest.mark.sanitized
    def test_the_light_preset_keeps_totals_for_kernels(self):
        result = self.train("slow=1", "gpu_ms=100", config=LIGHT_THROUGHOUT)
        self.assertEqual((column(result, "kernels"), named(result)), ([48] * 3, [1]))
        self.assertEqual(column(result, "kernel_ns"), [24 * MS, 1224 * MS, 24 * MS])
        events = self.events()[1]
        expected.check_joins(events)
        categories = {event["cat"] for event in events}
        self.assertFalse(categories & {"cuda_driver", "gpu_memcpy", "nvtx", "ddptrace.launch"})
        counts = Counter()
        for total in of_category(events, "ddptrace.total"):
            counts[total["name"], total["args"]["step"]] += total["args"]["count"]
        self.assertEqual([counts["spin(unsigned long)", step] for step in range(12)], [4] * 12)

    @pytest.mark.sanitized
    @pytest.mark.parallel
    def test_a_window_of_steps_goes_by_when_a_kernel_was_launched(self):
        for outside, collectives in (("off", 3), ("light", 12)):
            window = {"first_step": 4, "last_step": 6, "outside": outside}
            result = self.train(config={"window": window, "sample_every": 1})
            self.assertEqual(result["collectives"], {"matched": collectives, "unmatched": 0})
            names = Counter((event["cat"], event["name"]) for event in self.events()[0])
            self.assertEqual(names["kernel", "spin(unsigned long)"], 12)
            self.assertEqual(names["nvtx", 'train "step"'], 3)
            self.assertEqual(names["ddptrace.launch", "launch"], 2 * 3 * 5)

    @pytest.mark.threads
    @pytest.mark.sanitized
    @pytest.mark.parallel
    def test_a_signal_opens_and_closes_the_window_and_spares_the_job(self):
        config = {"window": {"signal": "SIGUSR1", "outside": "light"}, "sample_every": 1}
        (job,) = self.launch("steps=1000000", ranks=1, config=config)

        def kernels(category):
            listed = ddptrace("report", self.out, status=None).returncode == 0
            return len(of_category(self.events()[0], category)) if listed else 0

        wait_until(lambda: kernels("ddptrace.total"))
        self.assertEqual(kernels("kernel"), 0)
        os.killpg(job.pid, signal.SIGUSR1)
        self.assertIn("open", job.stderr.readline())
        wait_until(lambda: kernels("kernel"))
        job.send_signal(signal.SIGUSR1)
        self.assertIn("closed", job.stderr.readline())

        def totals_follow_kernels():
            events = self.events()[0]
            last = max(event["ts"] for event in of_category(events, "kernel"))
            return any(event["ts"] > last for event in of_category(events, "ddptrace.total"))

        wait_until(totals_follow_kernels)
        self.assertIsNone(job.poll())
        kill_group(job)

    def test_under_mpirun(self):
        command = self.record(JOB, f"id={self.folder}/id", *LATE)
        run(*on_rig(), "mpirun", "-n", 3, *command, env=RIG_ENVIRONMENT)
        self.assertEqual(named(report(self.out)), [1])
