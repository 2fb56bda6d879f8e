"""Runs the cmocka programs and the end-to-end tests, and prints one total.

make test ONLY=PATTERN runs the tests whose names contain PATTERN.
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

TESTS = Path(__file__).parent
sys.path.insert(0, str(TESTS / "support"))
sys.dont_write_bytecode = True

from harness import BUILD  # noqa: E402


def run_unit_tests(patterns):
    passed = failed = 0
    for source in sorted((Path(__file__).parent / "unit").glob("test_*.c")):
        if patterns and not any(pattern in source.stem for pattern in patterns):
            continue
        result = subprocess.run(
            [BUILD / "tests" / source.stem], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = result.stdout.decode(errors="replace")
        ok = len(re.findall(r"^\[ +OK \]", output, re.M))
        passed += ok
        if result.returncode or not ok:
            failed += max(1, len(re.findall(r"^\[ RUN +\]", output, re.M)) - ok)
            print(output)
        print(f"{source.stem} ... {'FAIL' if result.returncode else 'ok'} ({ok})", flush=True)
    return passed, failed


def main():
    patterns = sys.argv[1:]
    passed, failed = run_unit_tests(patterns)
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns] or None
    folders = [str(TESTS / name) for name in ("offline", "live")]
    suite = unittest.TestSuite(loader.discover(folder, top_level_dir=folder) for folder in folders)
    result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)
    broken = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    skipped = len(result.skipped)
    passed += max(0, result.testsRun - len(broken) - skipped)
    failed += len(broken)
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
