"""The suffix of -o chooses the format."""

from gpusim import plain_job, simulate
from harness import Case, ddptrace


class Suffix(Case):
    def check(self, command, formats, *flags):
        inputs = [self.out] * (2 if command == "compare" else 1)
        for name, format in formats.items():
            with self.subTest(command=command, name=name):
                target = self.folder / name
                ddptrace(command, *inputs, *flags, "--format", format, "-o", target)
                expected = target.read_text()
                target.unlink()
                ddptrace(command, *inputs, *flags, "-o", target)
                self.assertEqual(target.read_text(), expected)

    def setUp(self):
        super().setUp()
        simulate(plain_job()).write(self.out)

    def test_each_command_goes_by_the_formats_that_it_has(self):
        text = {"a.txt": "text", "json": "text", "a.json.old": "text"}
        self.check(
            "report", text | {"a.html": "html", "a.HTM": "html", "a.Json": "json", "a.csv": "csv"}
        )
        self.check("compare", text | {"a.JSON": "json", "a.html": "text", "a.csv": "text"})
        self.check("ops", text | {"a.json": "json", "a.CSV": "csv", "a.htm": "text"})

    def test_a_table_needs_no_format_then(self):
        self.check("report", {"a.csv": "csv"}, "--table", "steps")
        self.check("ops", {"a.csv": "csv"}, "--table", "ranks")

    def test_an_explicit_format_wins(self):
        target = self.folder / "a.json"
        for command in ["report"], ["ops"], ["compare", self.out]:
            ddptrace(*command, self.out, "--format", "text", "-o", target)
            self.assertEqual(target.read_text(), ddptrace(*command, self.out).stdout)
