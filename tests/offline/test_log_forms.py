"""An operator table in a log gives the same result however the log was saved."""

import gzip
import json

from harness import Case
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
