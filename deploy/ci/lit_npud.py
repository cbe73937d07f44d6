"""Runs a lit suite's tests under npud, so that they can share the NPU at any -j.

Copy this file beside lit.cfg.py, and end that file with:

    sys.path.insert(0, os.path.dirname(__file__))
    import lit_npud
    lit_npud.configure(config)

Every program that a test starts then waits for npud before it creates a context.
A test gives flags of `npuctl exec` in the prefix of a RUN line, as in
`%run_on_npu2(--exclusive)% ./test.exe` or `%run_on_npu2(--contexts 15)% make run`.
"""

import copy
import dataclasses
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import Any

# Recent versions of lit expand \1 only inside this.
from lit.TestingConfig import SubstituteCaptures

# Matches %run_on_npu2% and its variants, such as mlir-aie's %run_on_npu2_xrt%.
_PREFIX = re.compile(r"%run_on_npu[12]\w*%")
# How a test of mlir-aie asks for the whole NPU, and the same for npud.
_AIE_EXCLUSIVE = (
    r"(\bAIE_NPU_EXCLUSIVE_DEVICE=\S+\s[^|;&]*?%run_on_npu[12]\w*)%",
    SubstituteCaptures(r"\1(--exclusive)%"),
)


def configure(config: Any) -> None:
    """Gates every test, and adds the features npud and either npu1 or npu2.

    Defines %run_on_npu1% and %run_on_npu2%. If the suite has its own, they are kept
    and run under npud, without their lock. Stops lit if npud is missing or the suite
    would skip its NPU, so that a broken runner cannot pass.
    """
    if config.test_format is None:
        raise RuntimeError("call lit_npud.configure at the end of lit.cfg.py")
    npuctl = shutil.which("npuctl")
    if npuctl is None:
        raise RuntimeError("npuctl is not on PATH; install npud")
    status = subprocess.run([npuctl, "status", "--json"], stdout=subprocess.PIPE)
    if status.returncode != 0:
        # npuctl has said why, and lit would bury that under a traceback.
        sys.exit(status.returncode)
    generation = json.loads(status.stdout)["device"]["generation"]
    if not generation:
        raise RuntimeError("npud has not opened an NPU; see `npuctl status`")

    gated = _GatedFormat(
        copy.copy(config.test_format),
        npuctl,
        generation,
        _gate_environment(npuctl, config.environment),
    )
    # Fails now rather than in every test.
    gated.substitutions(config.substitutions)
    config.available_features.update(("npud", generation))
    # A folder whose lit.local.cfg sets another format is gated by this alone.
    config.environment.update(gated.environment)
    config.test_format.execute = gated.execute


def _gate_environment(npuctl: str, suite: dict[str, str]) -> dict[str, str]:
    """Returns the variables that gate a program."""
    # lit hands its tests only the variables that it knows.
    ours = {k: v for k, v in os.environ.items() if k.startswith(("NPUD_", "NPUSIM_"))}
    before = suite | ours
    output = subprocess.check_output(
        [npuctl, "exec", "--", "/usr/bin/env", "-0"], env=before
    )
    after = dict(line.split("=", 1) for line in os.fsdecode(output).split("\0")[:-1])
    # These would make all tests one command, whose processes npud never keeps apart.
    for name in ("NPUD_COMMAND", "NPUD_LABEL"):
        after.pop(name, None)
    added = {k: v for k, v in after.items() if before.get(k) != v}
    # Turns off the lock files in mlir-aie's run_on_npu.py.
    return ours | added | {"AIE_NPU_NO_DEVICE_LOCK": "1"}


def _without_lock(name: str, wrapper: str) -> str:
    """Drops a leading `flock FILE`.

    A test that held the lock while it waited for npud would deadlock with one that
    had the NPU to itself and waited for the lock.
    """
    wrapper = re.sub(r"^(\S*/)?flock\s+[\w/.]\S*(\s+|$)(?![\s-])", "", wrapper)
    if re.search(r"(^|[\s/])flock(\s|$)", wrapper):
        raise RuntimeError(f"remove flock from {name}; it can deadlock with npud")
    return wrapper


@dataclasses.dataclass
class _GatedFormat:
    """Adapts each test as it starts, when the suite has made all its definitions."""

    test_format: Any
    npuctl: str
    generation: str
    environment: dict[str, str]

    def execute(self, test: Any, lit_config: Any) -> Any:
        # The tests of one folder share a config.
        config = test.config = copy.copy(test.config)
        config.substitutions = self.substitutions(config.substitutions)
        config.environment = self.environment | config.environment
        # The suite may have set LD_PRELOAD since.
        preloads = (self.environment, config.environment)
        words = ":".join(e.get("LD_PRELOAD", "") for e in preloads).split(":")
        config.environment["LD_PRELOAD"] = ":".join(filter(None, dict.fromkeys(words)))
        labels = (self.environment.get("NPUD_LABEL"), "/".join(test.path_in_suite))
        config.environment["NPUD_LABEL"] = " / ".join(filter(None, labels))
        return self.test_format.execute(test, lit_config)

    def substitutions(self, suite: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Returns the suite's substitutions, with `npuctl exec` in each prefix."""
        present = f"%run_on_{self.generation}%"
        # lit uses the first definition of a name, so these are only defaults.
        suite = [*suite, (present, "")]
        suite += [("%run_on_npu1%", "echo"), ("%run_on_npu2%", "echo")]
        if dict(reversed(suite))[present] == "echo":
            raise RuntimeError(
                f"npud has an {self.generation}, but this suite has made {present}"
                " `echo` and would run nothing on it; check how it detects the NPU"
            )
        result = [_AIE_EXCLUSIVE]
        for name, command in suite:
            if _PREFIX.fullmatch(name):
                if command != "echo":
                    wrapper = _without_lock(name, str(command))
                    command = SubstituteCaptures(
                        rf"{shlex.quote(self.npuctl)} exec \1 -- {wrapper}"
                    )
                name = rf"{name[:-1]}(?:\(([^)]*)\))?%"
            result.append((name, command))
        return result
