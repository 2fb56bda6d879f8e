"""What release e14e18c wrote still opens, and what scripts used of it is still there.

The lists in its folder came from that release's own build, by tests/support/interface.py. A build
may add to them. Do not write them anew to make a test pass.
"""

import interface
from harness import ROOT, Case, report

RELEASE = ROOT / "tests/data/release-e14e18c"


class Compatibility(Case):
    def then_and_now(self, make):
        interface.write_inputs(RELEASE, self.folder)
        then = (RELEASE / f"{make.__name__}.txt").read_text().splitlines()
        self.assertTrue(then)
        return then, list(make(self.folder))

    def assert_kept(self, then, now):
        self.assertEqual([line for line in then if line not in now], [])

    def test_its_rank_files_hold_what_they_held(self):
        self.assertEqual(*self.then_and_now(interface.recordings))

    def test_its_rank_files_are_not_taken_for_damaged(self):
        for name in ("mpi", "gloo", "nccl"):
            self.assertEqual(report(RELEASE / name)["warnings"], [])
        for warning in report(RELEASE / "hang")["warnings"]:
            self.assertRegex(warning, "did not end normally|no exit recorded|some member lacks")

    def test_commands_and_flags(self):
        then, now = self.then_and_now(interface.flags)
        self.assert_kept(then, now)
        lines = [line.split() for line in interface.COMMAND_LINES]
        tried = {f"{words[0]} {word}" for words in lines for word in words}
        # --mpi needs a launcher: see tests/live/test_sharded.py.
        self.assertEqual(set(then) - tried, {"report --mpi", "merge --mpi"})

    def test_command_lines_end_with_the_same_status(self):
        self.assert_kept(*self.then_and_now(interface.exit_statuses))

    def test_config_keys(self):
        then, now = self.then_and_now(interface.config_keys)
        self.assert_kept(then, now)
        tried = [path[1:] for c in interface.CONFIGS for path, _ in interface.typed_paths(c, "")]
        self.assert_kept(then, tried)

    def test_configs_are_accepted_or_refused_as_they_were(self):
        self.assert_kept(*self.then_and_now(interface.config_statuses))

    def test_csv_columns_keep_their_places(self):
        then, now = self.then_and_now(interface.csv_columns)
        self.assertEqual(
            [f"{new},"[: len(old) + 1] for old, new in zip(then, now)], [f"{old}," for old in then]
        )

    def test_json_fields_keep_their_types(self):
        then, now = self.then_and_now(interface.json_fields)
        self.assert_kept(then, {*now, *(line.split()[0] for line in now)})
