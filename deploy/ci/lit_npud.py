"""Runs a lit suite's NPU commands under npud.

Copy this file beside lit.cfg.py. Remove the lock and its parallelism group there,
and end the file with:

    sys.path.insert(0, os.path.dirname(__file__))
    import lit_npud
    lit_npud.configure(config)

A test then says `RUN: %run_on_npu2% ./test.exe`, at any -j. It can give flags of
`npuctl exec` too, as in `%run_on_npu2(--exclusive)%` or `%run_on_npu2(--contexts 15)%`.
"""

import json
import os
import shlex
import shutil
import subprocess
from typing import Any


def configure(config: Any) -> None:
    """Defines %run_on_npu1% and %run_on_npu2%, and the feature npu1 or npu2.

    If the suite has defined them already, its wrapper then runs under npud. Raises
    if npud is missing or the suite would skip its NPU, so that a broken runner cannot
    pass.
    """
    npuctl = shutil.which("npuctl") or "npuctl"
    status = json.loads(subprocess.check_output([npuctl, "status", "--json"]))
    present = status["device"]["generation"]
    if not present:
        raise RuntimeError("npud has not opened an NPU; see `npuctl status`")
    config.available_features.add(present)
    # lit uses the first definition of a name.
    theirs = dict(reversed(config.substitutions))
    for generation in ("npu1", "npu2"):
        name = f"%run_on_{generation}%"
        command = "echo"
        if generation == present:
            wrapper = theirs.get(name, "")
            if wrapper == "echo":
                raise RuntimeError(
                    f"npud has an {present}, but this suite has made {name} `echo` and"
                    " would run nothing on it; check how it detects the NPU"
                )
            command = rf"{shlex.quote(npuctl)} exec --label '%s' \1 -- {wrapper}"
        config.substitutions.insert(0, (rf"{name[:-1]}(?:\(([^)]*)\))?%", command))
    # lit hands its tests only the variables that it knows.
    for name, value in os.environ.items():
        if name.startswith(("NPUD_", "NPUSIM_")):
            config.environment[name] = value
