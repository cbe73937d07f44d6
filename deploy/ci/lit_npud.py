"""Runs a lit suite's NPU commands under npud.

Copy this file beside lit.cfg.py, and there replace the lock and its parallelism
group with:

    sys.path.insert(0, os.path.dirname(__file__))
    import lit_npud
    lit_npud.configure(config)

A test then says `RUN: %run_on_npu2% ./test.exe`, at any -j.
"""

import json
import os
import shlex
import shutil
import subprocess
from typing import Any


def configure(config: Any) -> None:
    """Defines %run_on_npu1% and %run_on_npu2%, and the feature npu1 or npu2.

    Raises if npud is missing, so that a broken runner cannot pass by skipping.
    """
    npuctl = shutil.which("npuctl") or "npuctl"
    status = json.loads(subprocess.check_output([npuctl, "status", "--json"]))
    present = status["device"]["generation"]
    if not present:
        raise RuntimeError("npud has not opened an NPU; see `npuctl status`")
    config.available_features.add(present)
    prefix = f"{shlex.quote(npuctl)} exec --label '%s' --"
    for generation in ("npu1", "npu2"):
        config.substitutions.append(
            (f"%run_on_{generation}%", prefix if generation == present else "echo")
        )
    # lit hands its tests only the variables that it knows.
    for name, value in os.environ.items():
        if name.startswith(("NPUD_", "NPUSIM_")):
            config.environment[name] = value
