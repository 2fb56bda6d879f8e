"""Completion in each shell, and the man page. Both are made from the text of --help."""

import os
import pty
import re
import shutil
import unittest

import pytest

from gpusim import KINDS
from harness import BUILD, DDPTRACE, ENVIRONMENT, ROOT, Case, ddptrace, finish, run
from interface import SORT_KEYS

PACKAGING = ROOT / "packaging"
ON_PATH = {"PATH": f"{BUILD / 'bin'}:{ENVIRONMENT['PATH']}"}
PRESETS = {path.stem for path in ROOT.glob("configs/*.json")}
FINDINGS = set(KINDS) - {"healthy"}
VALUES = {
    "record --config": PRESETS,
    "doctor --config": PRESETS,
    "watch --format": {"text", "json"},
    "report --format": {"text", "html", "json", "csv"},
    "report --table": {"ranks", "steps", "collectives"},
    "report --fail-on": {"finding", "hang", "crash", "inconclusive", *FINDINGS},
    "compare --format": {"text", "json"},
    "merge --detail": {"collectives", "gpu", "all"},
    "ops --format": {"text", "json", "csv"},
    "ops --table": {"rows", "ranks"},
    "ops --group-by": {"shape", "stack"},
    "ops --sort": set(SORT_KEYS),
}
# What is typed, and the one word that its end completes to.
LINES = {
    "ddptrace rep": "report",
    "ddptrace report run --ha": "--hang-after",
    "ddptrace report --format h": "html",
    "ddptrace report --format=h": "--format=html",
    "ddptrace report --fail-on hang,cr": "hang,crash",
    "ddptrace report trace-": "trace-file",
    "ddptrace record --config trace-": "trace-file",
    "ddptrace record -o run -- ddptrac": "ddptrace",
    "ddptrace record -o run -- cat trace-": "trace-file",
}

pytestmark = pytest.mark.parallel


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is absent")


def choices(*words):
    lines = ddptrace("complete-for-shell", *words).stdout.splitlines()
    return {line.split("\t")[0] for line in lines}


@pytest.mark.sanitized
class Choices(Case):
    def test_each_list_of_values_is_whole(self):
        found = {
            f"{command} {option}": choices(command, option, "")
            for command in choices("") - choices("-")
            for option in choices(command, "-")
        }
        self.assertEqual({words: values for words, values in found.items() if values}, VALUES)

    def test_odd_words_get_no_choices(self):
        for words in (
            [],
            ["nothing", ""],
            ["report", "FORMAT", ""],
            ["report", "--="],
            ["report", "--format", "text,"],
            ["report", "--fail-on=,,x"],
        ):
            self.assertEqual(choices(*words), set(), words)


class Shells(Case):
    def setUp(self):
        super().setUp()
        (self.folder / "trace-file").touch()
        self.options = {"cwd": self.folder, "env": ON_PATH | {"HOME": self.folder, "TERM": "xterm"}}

    def type_into(self, *shell):
        """Ctrl-B must add the line to the file `lines`, and clear it."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, "".join(f"{line}\t\x02" for line in LINES).encode() + b"exit\n")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        process = self.background("setsid", "--ctty", "--wait", *shell, **streams, **self.options)
        finish(process)
        lines = (self.folder / "lines").read_text().splitlines()
        self.assertEqual([line.split()[-1] for line in lines], list(LINES.values()))

    def test_bash(self):
        (self.folder / "rc").write_text(
            f"source {PACKAGING / 'completion.bash'}\n"
            """bind -x '"\\C-b": echo "$READLINE_LINE" >>lines; READLINE_LINE='\n"""
        )
        self.type_into("bash", "--rcfile", "rc", "-i")

    @needs("zsh")
    def test_zsh(self):
        shutil.copy(PACKAGING / "completion.zsh", self.folder / "_ddptrace")
        (self.folder / ".zshrc").write_text(
            "fpath=(~ $fpath); autoload compinit; compinit -u -D\n"
            "keep() { print -r -- $BUFFER >>lines; BUFFER= }; zle -N keep; bindkey '^B' keep\n"
        )
        self.type_into("zsh", "--no-globalrcs", "-i")

    @needs("fish")
    def test_fish(self):
        script = "source $argv[1]; for line in $argv[2..]; complete -C $line | cut -f1; end"
        result = run(
            "fish", "-N", "-c", script, PACKAGING / "completion.fish", *LINES, **self.options
        )
        self.assertEqual((result.stdout.split(), result.stderr), (list(LINES.values()), ""))


@needs("mandoc")
class ManPage(Case):
    def test_it_renders_without_a_warning_and_has_all_of_the_help(self):
        page = self.folder / "ddptrace.1"
        page.write_text(run(PACKAGING / "make-manual", DDPTRACE).stdout)
        run("mandoc", "-Tlint", "-Wwarning", page)
        overstruck = run("mandoc", "-Tascii", page).stdout
        shown = "".join(re.sub(".\b", "", overstruck).split())
        for command in choices("") - choices("-"):
            text = ddptrace(command, "--help").stdout.removeprefix("Usage:")
            self.assertIn("".join(text.split()), shown)
