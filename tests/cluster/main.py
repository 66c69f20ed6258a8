"""Runs the cases, waits until their namespaces are gone, and says which cases did not run."""

import signal
import sys
import unittest
from pathlib import Path

from suite import sandbox
from suite.options import options


def main() -> int:
    patterns = options().cases
    sandbox.check_cluster()
    loader, here = unittest.TestLoader(), Path(__file__).parent
    loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns] or None
    cases = loader.discover(str(here / "cases"), top_level_dir=str(here))
    if not cases.countTestCases():
        sys.exit(f"no case has {' or '.join(patterns)} in its name. Fix: name a part of one in {here / 'cases'}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = unittest.TextTestRunner(descriptions=False, verbosity=2).run(cases)
    finally:
        sandbox.remove_all()
    for case, reason in result.skipped:
        print(f"NOT RUN: {case.id().removeprefix('cases.')}: {reason}", file=sys.stderr)
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("interrupted")
