#!/usr/bin/env python3
"""Runs pytest-xdist under npud: pytest_npud.py [FLAGS] -- PYTEST_ARGUMENTS...

Each worker keeps a cache of contexts until the session ends, and npud cannot
evict those. So this bounds each cache and reserves room for all of them.
"""

import argparse
import json
import os
import subprocess
import sys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4, help="at most this many")
    parser.add_argument("--cache", type=int, default=2, help="contexts per worker")
    parser.add_argument("pytest_arguments", nargs="*")
    flags = parser.parse_args()
    if min(flags.workers, flags.cache) < 1:
        parser.error("--workers and --cache must be 1 or more")

    status = subprocess.run(["npuctl", "status", "--json"], stdout=subprocess.PIPE)
    if status.returncode != 0:
        sys.exit(status.returncode)
    budget = json.loads(status.stdout)["budget"]
    if flags.cache > budget["limit"] > 0:
        parser.error(f"--cache must be at most npud's budget of {budget['limit']}")
    # The workers are one command to npud, so max_tenants does not part them.
    workers = min(flags.workers, budget["max_tenants"] or flags.workers)
    workers = max(1, min(workers, budget["limit"] // flags.cache))

    os.environ["XRT_CONTEXT_CACHE_SIZE"] = str(flags.cache)
    npuctl = ["npuctl", "exec", "--contexts", str(workers * flags.cache), "--"]
    pytest = [sys.executable, "-m", "pytest", "-n", str(workers)]
    os.execvp("npuctl", npuctl + pytest + flags.pytest_arguments)


if __name__ == "__main__":
    main()
