"""A device, its npud, and the processes that the benchmark starts on it."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tools.bench.results import BenchError

# npusim's defaults for npu2, spelled out because row 1's bound is made of them.
MODEL: Mapping[str, float] = {
    "contexts": 16,
    "open_ms": 12,
    "create_ms": 35,
    "destroy_ms": 0,
    "dispatch_us": 50,
    "switch_us": 220,
}
# Seconds after which a silent program counts as stuck.
PATIENCE = 300

Command = Sequence[str | Path]


@functools.cache
def installed(relative: str) -> Path:
    npuctl = shutil.which("npuctl")
    if npuctl is None:
        raise BenchError("npuctl is not on PATH; run `tools/dev bench`")
    path = Path(npuctl).absolute().parents[1] / relative
    if not path.exists():
        raise BenchError(f"{path} is missing; run `tools/dev build`")
    return path


def failure(command: Command, code: int | None, stderr: str) -> BenchError:
    last_lines = " ".join(stderr.strip().splitlines()[-3:])
    return BenchError(f"{Path(command[0]).name} exited with {code}: {last_lines}")


def attempt(
    command: Command, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, however it exits."""
    # With a timeout, subprocess polls for the exit, which would blur its time.
    return subprocess.run(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )


def output(command: Command, env: Mapping[str, str] | None = None) -> str:
    result = attempt(command, env)
    if result.returncode != 0:
        raise failure(command, result.returncode, result.stderr)
    return result.stdout


class Machine:
    """Leaving the `with` block ends its processes and removes its files.

    With `model` it has an npusim of its own, and with None the real device.
    """

    def __init__(self, model: Mapping[str, float] | None, npud: bool = True):
        self._model = model
        self._wants_npud = npud

    def __enter__(self) -> "Machine":
        with contextlib.ExitStack() as self._stack:
            # Not $TMPDIR, which may be too deep for a socket's path.
            temporary = tempfile.TemporaryDirectory(prefix="npud-bench-", dir="/tmp")
            self.folder = Path(self._stack.enter_context(temporary))
            self.env = self._environment()
            if self._wants_npud:
                self._start_npud()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start(
        self, command: Command, env: Mapping[str, str] | None = None
    ) -> tuple["subprocess.Popen[bytes]", Path]:
        """Starts a program that exits when its stdin ends. Returns its log too.

        So even a benchmark that is killed leaves no process behind.
        """
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as log:
            process = subprocess.Popen(
                command,
                env={**self.env, **(env or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._stack.callback(stop, process)
        return process, Path(log.name)

    def status(self) -> Any:
        command: Command = [installed("bin/npuctl"), "status", "--json"]
        return json.loads(output(command, self.env))

    def report(self) -> Any:
        """What npusim has counted so far."""
        path = self.folder / "report.json"
        output([*self._npusim(), "--report", path, "--", "true"])
        return json.loads(path.read_text())

    def _npusim(self) -> list[str | Path]:
        return [installed("bin/npusim"), "--state", self.folder / "npu"]

    def _environment(self) -> dict[str, str]:
        """npusim's, so that no measured program has to start through it."""
        env = {k: v for k, v in os.environ.items() if not k.startswith("NPUD_")}
        env["NPUD_SOCKET"] = str(self.folder / "npud.sock")
        if self._model is None:
            return env
        command = [*self._npusim(), "--device", "npu2"]
        for key, value in self._model.items():
            command += ["--set", f"{key}={value:g}"]
        entries = output([*command, "--", "env", "-0"], env).split("\0")[:-1]
        return dict(entry.split("=", 1) for entry in entries)

    def _start_npud(self) -> None:
        command: Command = [installed("bin/npud"), "--socket", self.env["NPUD_SOCKET"]]
        process, log = self.start([*command, "--", "cat"])
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None:
            device = {"state": "unreachable", "diagnosis": ""}
            with contextlib.suppress(BenchError):
                device = self.status()["device"]
            if device["state"] == "ready":
                return
            if device["state"] == "sick" or time.monotonic() > deadline:
                raise BenchError("npud is {state}: {diagnosis}".format_map(device))
            time.sleep(0.02)
        raise failure(command, process.returncode, log.read_text(errors="replace"))


def stop(process: "subprocess.Popen[bytes]") -> None:
    """Ends a process from Machine.start. It may have ended already."""
    for pipe in (process.stdin, process.stdout):
        with contextlib.suppress(BrokenPipeError):
            assert pipe is not None
            pipe.close()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
