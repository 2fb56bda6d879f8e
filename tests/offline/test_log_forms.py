"""An operator table in a log gives the same result however the log was saved."""

import gzip
import json

from harness import MS, SHARED, Case, needs_shared
from op_tables import ops, printed

LINES = ["Epoch 3 \u20ac \U0001f680", *printed(**{'a "b" \\n': 2, "c": 3}), "done"]
ENDED = [line + "\n" for line in LINES]
TEXT = "".join(ENDED)


def records(make, pieces=ENDED):
    return "".join(json.dumps(make(piece)) + "\n" for piece in pieces)


def notebook(*outputs, **options):
    """Its source holds a table too, which is no output."""
    cell = {"outputs": outputs, "source": [line + "\n" for line in printed(source=1)]}
    return json.dumps({"cells": [{"outputs": []}, cell], "nbformat": 4}, **options)


# With the line's number, {n}, and a second that ticks within the table, {s}.
PREFIXES = (
    "INFO:root:",
    "> ",
    "# ",
    "Name: ",
    "{n:4}|",
    "{s} ",
    "[{n:5}.5] step={s}:",
    "2026-01-02 03:04:{s},{n:03} - train - INFO - ",
    "2026-01-0{d}T03:04:{s}.{n}Z stdout F ",
    "[pod/train-x7k2p/pytorch] I0102 03:04:05.{n:06} 77 train.py:40] ",
    "Jan  2 03:04:{s} gpu1 python[4242]: trace={n:x}9f +{odd}ms\t",
    "a b c d e f g h i j k l m n o p q r s t " * 3,
)
RANKED = (
    "[1,mpirank:{r},algo-1]<stdout>:",
    "[prterun-gpu1-77@1,{r}]<stdout>: ",
    "{r}: INFO:root:",
    "2026-01-02T03:04:{s} {r}: {n} ",
    "[{s}] [Rank {r}/4] local_rank=0 ",
    "{n} rank={r}|",
    "[pod/" + "long-name-" * 9 + "0/pytorch] 2026-01-02T03:04:{s}.{n}Z [default{r}]:INFO:root:",
)


def prefixed(form, *tables):
    """The lines of each rank's table in turn, the last rank's first."""
    lines = [(r, line) for each in zip(*tables) for r, line in reversed(list(enumerate(each)))]
    return "".join(
        form.format(r=r, n=n, s=10 + n * 3 // len(lines), d=1 + (n > 4), odd=int(n % 7 == 4))
        + line
        + "\n"
        for n, (r, line) in enumerate(lines)
    )


def times(result):
    return [(t["rank"], [row["self_cpu_ns"] // MS for row in t["rows"]]) for t in result["tables"]]


class LogForms(Case):
    def read(self, data):
        path = self.folder / "job.log"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return ops(path)

    def assert_all_as_clean(self, *forms):
        expected = self.read(TEXT)
        self.assertEqual(expected["tables"][0]["title"], LINES[0])
        for number, form in enumerate(forms):
            self.assertEqual(self.read(form), expected, number)

    def test_encodings_and_terminals(self):
        self.assert_all_as_clean(
            TEXT.encode("utf-8-sig"),
            TEXT.replace("\n", "\r\n").encode("utf-16"),
            ("\ufeff" + TEXT).encode("utf-16-be"),
            ("\U0001f680x\n" * 100_000 + TEXT).encode("utf-16"),
            b"\xff\xfe\x00\xd8\n\x00" + TEXT.encode("utf-16-le"),
            gzip.compress(TEXT.encode("utf-16")),
            TEXT.replace("\n", "\r\r\n").replace("  ", "\xa0\t"),
            "".join(f"\033]0;title\a\033[1;32m{line}\033(B\033[m\n" for line in LINES),
            "x" * 300_000 + "\n" + TEXT,
        )

    def test_json_records(self):
        long = TEXT.replace("c  1.00%", "c" + " " * 20_000 + "1.00%").splitlines(keepends=True)
        pieces = [line[at : at + 16384] for line in long for at in range(0, len(line), 16384)]
        self.assert_all_as_clean(
            records(lambda line: {"log": line, "stream": "stdout"}),
            records(lambda line: {"log": line}, pieces),
            records(lambda line: {"time": 1, "message": line}, LINES),
            records(lambda line: {"jsonPayload": {"message": line}}, [TEXT]),
            records(lambda line: {"log": f"\033[0m{line}\r\n"}, LINES).encode("utf-16"),
            json.dumps([{"textPayload": line, "severity": "INFO"} for line in LINES], indent=2),
        )

    def test_notebooks(self):
        image = {"data": {"image/png": "A" * 400_000}, "metadata": {"tags": ["text"]}}
        self.assert_all_as_clean(
            notebook({"name": "stdout", "text": ENDED, "output_type": "stream"}, image, indent=1),
            notebook(image, {"text": "no line end"}, {"text": TEXT}),
            notebook({"data": {"text/plain": [repr(TEXT)]}}, indent=1, ensure_ascii=False),
        )

    def test_damage_is_told_with_its_line(self):
        lines = records(lambda line: {"log": line}).splitlines(keepends=True)
        self.assert_warns(self.read("".join(lines)[:-5]), "job.log:9:", "JSON record is cut")
        self.assert_warns(self.read(notebook({"text": ENDED})[:-30]), "job.log", "cut short")
        broken = "bar\rbar\r\n" * 70_000 + TEXT.replace("3ms  1", "3ms")
        self.assert_warns(self.read(broken), "job.log:70006:", "not a row")

    def test_any_prefix_that_repeats(self):
        self.assert_all_as_clean(*(prefixed(form, LINES) for form in PREFIXES))

    def test_a_prefix_keeps_ranks_apart(self):
        tables = [printed(a=1 + rank, b=9) for rank in range(3)]
        expected = [(rank, [1 + rank, 9]) for rank in range(3)]
        logs = [prefixed(form, *tables) for form in RANKED]
        lines = [line.split("|") for line in prefixed("{r}|", *tables).splitlines()]
        logs.append(records(lambda line: {"rank": int(line[0]), "message": line[1]}, lines))
        for log in logs:
            result = self.read(log)
            self.assertEqual((times(result), result["warnings"]), (expected, []), log)
            self.assertEqual([row["name"] for row in result["tables"][1]["rows"]], ["a", "b"])

    def test_writers_with_no_rank_get_their_names(self):
        tables = [printed(a=1 + rank) for rank in range(2)]
        result = self.read(prefixed("{n} 03:04:{s} [pod/worker-{r}/main] ", *tables))
        self.assertEqual(times(result), [(None, [2]), (None, [1])])
        self.assertEqual(result["tables"][0]["title"], "[pod/worker-1/main]")
        result = self.read(prefixed("[pod/worker-{r}/main] [default0]:pid={r}7 ", *tables))
        self.assertEqual(times(result), [(0, [1]), (1, [2])])

    def test_a_rank_that_lost_lines_is_not_mixed_with_another(self):
        lines = prefixed("{r}: ", *(printed(a=1 + rank) for rank in range(3))).splitlines(True)
        result = self.read("".join(line for line in lines if not line.startswith("1: Name")))
        self.assertEqual(times(result), [(0, [1]), (2, [3])])
        self.assert_warns(result, "no header")
        self.assertEqual(times(self.read("".join(lines[:13]))), [(0, [1]), (1, [2]), (2, [3])])

    def test_what_does_not_repeat_is_no_prefix(self):
        lines = printed(**{"aten::mm": 1, "conv1d": 2})
        numbered = prefixed("{n} ", lines)
        result = self.read(numbered + "\n".join([*lines, "Results: " + lines[1], *lines[2:]]))
        self.assertEqual(
            [[row["name"] for row in table["rows"]] for table in result["tables"]],
            [["aten::mm", "conv1d"]] * 3,
        )

    def test_a_title_from_another_line_of_the_script(self):
        log = "INFO a.py:7] Epoch 3\n" + prefixed("INFO a.py:8] ", printed(a=1))
        self.assertEqual(self.read(log)["tables"][0]["title"], "Epoch 3")

    @needs_shared
    def test_real_tables_behind_prefixes(self):
        for path in sorted((SHARED / "tables").glob("*.txt")):
            expected = self.read(path.read_bytes())
            for form in PREFIXES:
                log = prefixed(form, path.read_text().splitlines())
                self.assertTrue(self.read(log) == expected, (path.name, form))
