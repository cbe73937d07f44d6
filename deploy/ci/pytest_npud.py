#!/usr/bin/env python3
"""Runs pytest-xdist under npud: pytest_npud.py [FLAGS] -- PYTEST_ARGUMENTS...

This is `npuctl exec -- pytest -n WORKERS`, but with one worker on npu1. The workers
are one command to npud, so it would not keep them apart there.
"""

import argparse
import json
import os
import subprocess
import sys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4, help="at most this many")
    parser.add_argument(
        "--cache", type=int, default=1, help="ignored: npud swaps idle contexts out"
    )
    parser.add_argument("pytest_arguments", nargs="*")
    flags = parser.parse_args()
    if min(flags.workers, flags.cache) < 1:
        parser.error("--workers and --cache must be 1 or more")

    status = subprocess.run(["npuctl", "status", "--json"], stdout=subprocess.PIPE)
    if status.returncode != 0:
        sys.exit(status.returncode)
    tenants = json.loads(status.stdout)["budget"]["max_tenants"]
    workers = min(flags.workers, tenants or flags.workers)

    pytest = [sys.executable, "-m", "pytest", "-n", str(workers)]
    os.execvp("npuctl", ["npuctl", "exec", "--", *pytest, *flags.pytest_arguments])


if __name__ == "__main__":
    main()
