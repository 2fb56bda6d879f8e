"""Profiler traces with communication kernels that are not NCCL's, and with slow kernels that a
busy host could hide."""

import json
import random

from harness import MS, Case, ddptrace, named, report

NAMES = (
    "void vllm::cross_device_reduce_2stage<__nv_bfloat16, 4>(vllm::RankData*, int, int)",
    "void sglang::cross_device_reduce_1stage<__half, 8>(sglang::RankData*)",
    "void deep_ep::internode::notify_dispatch<false, 2>(int const*, int*)",
    "void deep_ep::intranode::combine<__nv_bfloat16, 8, 768, 4096>(__nv_bfloat16*)",
    "void (anonymous namespace)::multimem_all_reduce_kernel<float, 16>(float*)",
    "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)",
    "c10d::nvshmem_extension::allToAllV(void*, void*, long*, unsigned long, int)",
    "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
)


class Traces:
    """Four ranks whose hosts wait for their GPUs after each launch. Times are microseconds."""

    def __init__(self):
        self.now, self.events, self.launches = [1e12] * 4, [[] for _ in range(4)], 0
        self.random = random.Random(1)

    def add(self, rank, category, name, start, length, **args):
        track = {"pid": rank, "tid": 7} if category == "kernel" else {"pid": 100 + rank, "tid": 1}
        event = {"ph": "X", "cat": category, "name": name, "ts": round(start, 3), "args": args}
        self.events[rank].append(event | track | {"dur": round(length, 3)})

    def run(self, rank, name, end, **args):
        self.launches += 1
        start = self.now[rank]
        self.add(rank, "cuda_runtime", "cudaLaunchKernel", start, 4, correlation=self.launches)
        self.add(
            rank, "kernel", name, start + 8, end - start - 8, correlation=self.launches, **args
        )
        self.add(rank, "cuda_runtime", "cudaStreamSynchronize", start + 5, end - start - 3)
        self.now[rank] = end + 5

    def compute(self, rank, length):
        self.run(rank, "gemm", self.now[rank] + length * self.random.uniform(0.99, 1.01))

    def meet(self, name, groups=(range(4),), **args):
        for group in groups:
            end = max(self.now[rank] for rank in group) + 200
            for rank in group:
                self.run(rank, name, end + self.random.uniform(0, 3), **args)

    def steps(self, count):
        for step in range(count):
            starts = list(self.now)
            yield step
            facts = {"Collective name": "allreduce", "Group size": 4, "Process Group Name": "0"}
            self.meet("ncclDevKernel_AllReduce_Sum_f32_RING_LL", **facts)
            for rank, start in enumerate(starts):
                self.add(
                    rank,
                    "user_annotation",
                    f"ProfilerStep#{step + 5}",
                    start,
                    self.now[rank] - start - 1,
                )

    def write(self, folder, offsets=(0,) * 4, groups=()):
        folder.mkdir(exist_ok=True)
        for rank, events in enumerate(self.events):
            own = [{"pg_name": "1", "pg_size": len(g), "ranks": g} for g in groups if rank in g]
            info = {"rank": rank, "world_size": 4, "pg_config": own}
            events = [event | {"ts": event["ts"] + offsets[rank]} for event in events]
            trace = {"distributedInfo": info, "traceEvents": events}
            (folder / f"rank{rank}.json").write_text(json.dumps(trace))
        return folder


def layers(name, late=15000, **options):
    """Rank 2's host starts each step late."""
    traces = Traces()
    for _ in traces.steps(12):
        traces.now[2] += late
        for _ in range(4):
            for rank in range(4):
                traces.compute(rank, 5000)
            traces.meet(name, **options)
    return traces


class CommKernels(Case):
    def assert_late(self, result, matched=60):
        self.assertEqual([(s["rank"], s["cause"]) for s in result["stragglers"]], [(2, "host")])
        self.assertAlmostEqual(result["stragglers"][0]["cost_ns_per_step"], 15 * MS, delta=MS)
        self.assertEqual(result["collectives"], {"matched": matched, "unmatched": 0})
        self.assertEqual(result["warnings"], [])

    def test_each_library_with_clocks_apart(self):
        for name in NAMES:
            with self.subTest(name):
                self.assert_late(report(layers(name).write(self.out, (0, 3000, -7e6, 40000))))

    def test_a_healthy_job_is_balanced(self):
        self.assertEqual(report(layers(NAMES[0], late=0).write(self.out))["verdict"], "balanced")

    def test_a_kernel_of_such_a_library_that_only_computes(self):
        result = report(
            layers("void deep_ep::layout::get_dispatch_layout<256, 4, 8>").write(self.out)
        )
        self.assertEqual(result["collectives"]["matched"], 12)

    def test_sub_groups_need_a_process_group_to_confirm_them(self):
        halves = [[0, 1], [2, 3]]
        traces = layers(NAMES[0], groups=halves)
        self.assert_late(report(traces.write(self.out, groups=halves)), matched=108)
        result = report(traces.write(self.out))
        self.assertEqual((result["verdict"], named(result)), ("inconclusive", []))
        self.assert_warns(result, "vLLM kernels", "no known process group")

    def test_kernels_that_do_not_wait_for_each_other(self):
        traces = layers("void deep_ep::internode_ll::dispatch<true>", groups=[[0, 1, 3], [2]])
        result = report(traces.write(self.out))
        self.assertIn(named(result), ([], [2]))
        self.assertNotEqual(result["verdict"], "balanced")
        self.assert_warns(result, "DeepEP kernels")

    def test_the_users_own(self):
        layers("void acme::ring_sum<float>(float*)").write(self.out)
        self.assertEqual(named(report(self.out)), [])
        self.assert_late(report(self.out, "--comm-kernel", "other", "--comm-kernel", "acme::ring"))
        for wrong in ("", "*", "a,b", "x" * 600):
            refused = ddptrace("report", self.out, "--comm-kernel", wrong, status=2)
            self.assertIn("parts of kernel names", refused.stderr)

    def test_slow_kernels_are_not_excused_by_busy_hosts(self):
        for seed in range(8):
            traces, noise = Traces(), random.Random(seed)
            for _ in traces.steps(40):
                for rank in range(4):
                    for _ in range(8):
                        traces.now[rank] += noise.expovariate(8 / 5000)
                        traces.compute(rank, (27000 if rank == 3 else 19000) / 8)
            result = report(traces.write(self.out))
            found = [(each["rank"], each["cause"]) for each in result["stragglers"]]
            self.assertEqual(found, [(3, "compute")], seed)
