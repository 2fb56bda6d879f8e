"""Files beyond the limits of docs/damage.md are refused by name, within a cap on memory."""

import gzip
import json
import resource

import pytest

from harness import SANITIZED, Case, ddptrace
from rank_files import EPOCH, STEP, RankFile, chunk
from sweeps import for_each

OPENING = b'{"traceEvents": ['
KERNEL = b'{"ph":"X","cat":"kernel","name":"%s","pid":0,"tid":7,"ts":%d,"dur":1,"args":{%s}},'
TABLE = b"Name  Self CPU %  Self CPU  CPU total  # of Calls\n"
WIDER_TABLE = TABLE.replace(b"CPU total", b"CPU total %  CPU total")
# An opening, and the piece that follows it again and again.
ENDLESS_TRACES = {
    "zeros": (b"", b"\0"),
    "spaces": (OPENING, b" "),
    "empty_events": (OPENING, b"{},"),
    "nesting": (OPENING, b"["),
    "name": (OPENING + b'{"name":"', b"a"),
    "kernels": (OPENING, KERNEL % (b"k", 5, b"")),
    "begin_events": (OPENING, b'{"ph":"B","ts":1},'),
    "header": (b"{", b'"a":1,'),
}
ENDLESS_TABLES = {
    "short_rows": (TABLE, b"a 1% 1us 1us 1\n"),
    "headers": (TABLE, TABLE),
    "long_rows": (WIDER_TABLE, b"aten::convolution_backward 1% 1us 2% 2us 1\n"),
}


def cap_memory():
    if not SANITIZED:  # which reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (800 << 20, 800 << 20))


def without_end(opening, piece):
    """Members that inflate to 20 GB."""
    block = piece * ((20 << 20) // len(piece))
    return gzip.compress(opening) + gzip.compress(block) * 1000


class Limits(Case):
    def refused(self, data, reason, commands=("report", "ops"), name="rank0.json"):
        path = self.folder / name
        path.write_bytes(data)
        for command in commands:
            result = ddptrace(command, path, "--threads=1", status=None, preexec_fn=cap_memory)
            self.assertRegex(result.stderr, f"{name}: .*{reason}")
            self.assertNotIn("out of memory", result.stderr)
        return result.returncode

    @for_each(ENDLESS_TRACES)
    @pytest.mark.slow
    def test_gzip_that_inflates_without_end(self, parts):
        reasons = "(inflates|longer than 64 MiB|begun and not ended)"
        self.assertEqual(self.refused(without_end(*parts), reasons), 1)

    @for_each(ENDLESS_TABLES)
    @pytest.mark.slow
    @pytest.mark.plain_only
    def test_tables_without_end(self, parts):
        self.assertEqual(self.refused(without_end(*parts), "million lines", ["ops"], "a.log"), 1)

    @pytest.mark.slow
    def test_rows_that_have_lost_their_header_count_too(self):
        row = b"aten::mm 1% 1us 2% 2us 1\n"
        data = WIDER_TABLE + row + b"-" * 30 + b"\ntext\n" + row * 1_000_100
        self.assertEqual(self.refused(data, "million lines", ["ops"], "a.log"), 1)

    @pytest.mark.slow
    def test_a_value_of_over_64_mib(self):
        data = OPENING + KERNEL % (b"k", 5, b"") + KERNEL % (b"k" * (65 << 20), 6, b"")
        self.assertEqual(self.refused(data, "longer than 64 MiB; the 1 events before"), 0)

    @pytest.mark.slow
    def test_too_many_names(self):
        data = OPENING + b"".join(KERNEL % (b"%d" % n, n, b"") for n in range(1_010_000))
        self.assertEqual(self.refused(data, "million distinct names"), 1)

    def test_too_many_ranks(self):
        for info in ({"rank": 0, "world_size": 2**31}, {"rank": 2**20}):
            trace = {"distributedInfo": info, "traceEvents": [{"ph": "i", "ts": 1}]}
            self.assertEqual(self.refused(json.dumps(trace).encode(), "1,048,576", ["report"]), 1)

    def test_too_many_groups(self):
        large = b',"Group size":999999,"Global rank start":0,"Global rank stride":1'
        for count, size in ((10_100, b""), (500, large)):
            group = b'"Collective name":"allreduce","Process Group Name":"%d"' + size
            data = OPENING + b"".join(KERNEL % (b"nccl", n, group % n) for n in range(count))
            self.assertEqual(self.refused(data + b"]}", "process groups", ["report"]), 1)

    @pytest.mark.slow
    def test_a_rank_file_that_unpacks_without_end(self):
        file = RankFile(0, 1)
        file.write(self.folder)
        flood = chunk([(STEP, EPOCH, (1, 1), b"")] * 50_000) * 5000
        data = (self.folder / "rank0.ddpt").read_bytes() + flood
        self.refused(data, "32 records for each", ["report"], "rank0.ddpt")
