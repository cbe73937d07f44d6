"""What the tests of the Python package share."""

import contextlib
import os
import sys
import textwrap
from pathlib import Path

from tests.harness import DESIGNS, wait_for

STAND_IN = Path("tests/python/stand_in").absolute()
WITH_STAND_IN = {"PYTHONPATH": f"{STAND_IN}{os.pathsep}{os.environ['PYTHONPATH']}"}


def python(machine, script, **options):
    """Starts a script that has `np`, `npud` and `DESIGNS`, and no device."""
    prelude = f"import numpy as np, npud; DESIGNS = {str(DESIGNS)!r}\n"
    source = prelude + textwrap.dedent(script)
    return machine.start(sys.executable, "-uc", source, on_device=False, **options)


@contextlib.contextmanager
def device_taken(machine):
    """Evicts every context, and keeps all jobs queued until the block ends."""
    holder = machine.start(
        "npuctl", "exec", "--exclusive", "--", "sh", "-c", "echo; cat"
    )
    assert holder.stdout.readline() == "\n"
    try:
        yield
    finally:
        holder.communicate()


def wait_for_queue(machine, length):
    wait_for(lambda: len(machine.status()["queue"]) == length, f"a queue of {length}")
