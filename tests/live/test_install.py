"""Installing and packaging, and the help that comes with the program."""

import re
import shutil
import unittest

import pytest

from harness import BUILD, DDPTRACE, ROOT, SANITIZED, Case, ddptrace, run

COMMANDS = ("record", "watch", "report", "compare", "merge", "ops", "doctor")
# The make that runs the tests must not pass its own settings on.
OWN_MAKE = dict.fromkeys(("MAKEFLAGS", "MFLAGS", "EXTRA_FLAGS"), "")


def make(folder, *arguments):
    return run("make", "-j2", "-C", folder, "BUILD=build", "CFLAGS=-O0", *arguments, env=OWN_MAKE)


def options_of(command):
    return set(re.findall(r"(?m)(?:^  |, )(--[a-z-]+)", ddptrace(command, "--help").stdout))


def files_in(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


@unittest.skipIf(SANITIZED, "it makes a plain build of its own")
class Install(Case):
    def check_it_works(self, prefix):
        program, out = prefix / "bin/ddptrace", prefix.with_name(prefix.name + " run")
        job = [BUILD / "tests/jobs/mpi_loop", "allreduce", 40, 1, 20]
        run("mpirun", "-n", 2, program, "record", "--config", "light", "-o", out, "--", *job)
        self.assertIn("Rank 1 ", run(program, "report", out).stdout[:20])
        archive = shutil.make_archive(str(out), "zip", out)
        self.assertIn("Rank 1 ", run(program, "report", archive).stdout[:20])
        run("mpirun", "-n", 2, program, "merge", out, "-o", out / "merged.json")
        self.assertIn("mpi:allreduce", (out / "merged.json").read_text())
        for name in ("grafana-dashboard.json", "prometheus-rules.yml"):
            self.assertTrue((prefix / "share/doc/ddptrace/configs/monitoring" / name).is_file())
        hooked = "import sys; print(sys.modules['_ddptrace_imports'].__file__)"
        self.assertIn(
            str(prefix), run(program, "record", "-o", out, "--", "python3", "-c", hooked).stdout
        )

    def test_from_the_tarball_and_the_package_with_the_sources_gone(self):
        make(ROOT, "dist", f"BUILD={self.folder}")
        (tarball,) = self.folder.glob("ddptrace-*.tar.gz")
        run("tar", "-xf", tarball, "-C", self.folder)
        sources = self.folder / tarball.name.removesuffix(".tar.gz")
        if (ROOT / ".git").exists():
            tracked = {
                ROOT / name for name in run("git", "-C", ROOT, "ls-files").stdout.splitlines()
            }
            packed = {ROOT / path.relative_to(sources) for path in files_in(sources)}
            self.assertEqual({path for path in tracked - packed if path.exists()}, set())

        stage = self.folder / "stage"
        make(sources, "install", f"DESTDIR={stage}", "PREFIX=/opt/x")
        shutil.copytree(stage / "opt/x", self.folder / "moved here")
        (stage / "opt/x/bin/neighbour").touch()
        make(sources, "uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x")
        self.assertEqual(files_in(stage), [stage / "opt/x/bin/neighbour"])
        prefixes = [self.folder / "moved here"]
        if shutil.which("dpkg-shlibdeps"):
            make(sources, "deb")
            (package,) = sources.glob("build/*.deb")
            depends = run("dpkg-deb", "-f", package, "Depends").stdout
            self.assertRegex(depends, "libcjson1.*libsqlite3-0.*zlib1g.*libarchive13")
            run("dpkg-deb", "-x", package, self.folder / "package")
            prefixes.append(self.folder / "package/usr")

        shutil.rmtree(sources)
        for prefix in prefixes:
            self.check_it_works(prefix)


@pytest.mark.parallel
@pytest.mark.sanitized
class Help(Case):
    def test_each_command_has_an_example_and_is_in_the_man_page(self):
        manual = run(ROOT / "packaging/make-manual", DDPTRACE).stdout.replace("\\-", "-")
        self.assertRegex(ddptrace("--version").stdout, r"^ddptrace \d+\.\d+\.\d+\n$")
        for command in COMMANDS:
            self.assertRegex(ddptrace("help", command).stdout, f"\nExample: .*ddptrace {command} ")
            section = manual.split(f".SS {command}\n")[1].split("\n.S")[0]
            for option in options_of(command):
                self.assertRegex(section, f"\n.TP\n.B [^\n]*{option}")

    def test_a_mistyped_word_gets_a_suggestion(self):
        for words, advice in (
            (["reprot"], "mean 'report'"),
            (["mrege"], "mean 'merge'"),
            (["version"], "mean '--version'"),
            (["frobnicate"], "is not a command; see"),
            (["report", "x", "--fromat=json"], "--fromat=json (did you mean --format?)"),
            (["report", "x", "-format", "json"], "-format (did you mean --format?)"),
            (["merge", "--rank_s", "1"], "mean --ranks"),
            (["record", "--confg", "a"], "mean --config"),
            (["report", "--all=1"], "--all takes no value"),
            (["report", "--all", "-z"], "has no option -z; see"),
            (["report", "--all", "-zz"], "has no option -zz; see"),
        ):
            self.assertIn(advice, ddptrace(*words, status=2).stderr)

    def completions(self, *words):
        script = (
            '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ddptrace; echo "${COMPREPLY[@]}"'
        )
        result = run("bash", "-c", script, ROOT / "packaging/completion.bash", DDPTRACE, *words)
        return set(result.stdout.split())

    def test_bash_completion(self):
        self.assertEqual(self.completions(""), {*COMMANDS, "--help", "--version"})
        for command in COMMANDS:
            self.assertEqual(self.completions(command, "--"), options_of(command) | {"--help"})
        self.assertEqual(self.completions("report", "--format", "h"), {"html"})
        self.assertEqual(self.completions("report", "--format", "=", "h"), {"html"})
        self.assertEqual(self.completions("compare", "--format", "="), {"text", "json"})
        self.assertEqual(self.completions("ops", "--format", ""), {"text", "json", "csv"})
        self.assertEqual(self.completions("ops", "--table", ""), {"rows", "ranks"})
        tables = self.completions("report", "--table", "")
        self.assertEqual(tables, {"ranks", "steps", "collectives"})
        self.assertEqual(self.completions("report", "ru"), set())
        self.assertIn("bash", self.completions("record", "--", "bas"))
