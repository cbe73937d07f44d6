"""What the end-to-end tests share: a simulated machine, and waiting."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path("deploy/root").absolute()
DESIGNS = ROOT / "share/npud/designs"
CORPUS = Path(os.environ["NPUD_CORPUS"]) if "NPUD_CORPUS" in os.environ else None
needs_corpus = pytest.mark.skipif(CORPUS is None, reason="the corpus is not here")
unsanitized = pytest.mark.skipif(
    "ASAN_OPTIONS" in os.environ or "TSAN_OPTIONS" in os.environ,
    reason="a sanitizer reserves terabytes of address space",
)

# Generous, because only a failing test waits this long.
PATIENCE = int(os.environ.get("NPUD_TEST_PATIENCE", "120"))


def manifest():
    """The corpus's rows, or none where it is missing."""
    if CORPUS is None:
        return []
    with open(CORPUS / "MANIFEST.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def wait_for(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition()."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        # A long wait leaves the processor to what it waits for.
        time.sleep(min(max(waited / 10, 0.01), 0.1))
    return value


def wait_for_fast_path(took_it):
    """Calls took_it(), which runs jobs, until it says that they took the fast path."""
    # In bursts, since a pause between jobs closes the ring.
    wait_for(lambda: any(took_it() for _ in range(10)), "the fast path")


class Machine(contextlib.AbstractContextManager):
    """One npusim device, the processes started on it, and optionally npud.

    Leaving the `with` block ends every process that was started through it.
    Keyword arguments are npusim's `--set` keys.
    """

    def __init__(self, device="npu2", npusim_flags=(), **settings):
        self._stack = contextlib.ExitStack()
        # Not pytest's folder, which is too deep for a socket's path.
        self.dir = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        )
        self.device = device
        self.socket = self.dir / "npud.sock"
        self.env = {**os.environ, "NPUD_SOCKET": str(self.socket)}
        self.connect_device(device, npusim_flags, settings)

    def connect_device(self, device, npusim_flags, settings):
        """Sets `prefix`, which runs a command on the device."""
        self.prefix = ["npusim", "--device", device, "--state", self.dir / "npu"]
        self.prefix += npusim_flags
        for key, value in settings.items():
            self.prefix += ["--set", f"{key}={value}"]

    def __exit__(self, *exception):
        self._stack.close()

    def start(self, *command, env=(), on_device=True, **options):
        """Starts a command in its own process group, with text pipes by default."""
        words = [*self.prefix, "--", *command] if on_device else command
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [str(word) for word in words],
            env={**self.env, **dict(env)},
            start_new_session=True,
            **{"text": True, **pipes, **options},
        )
        self._stack.enter_context(process)
        self._stack.callback(_kill_group, process)
        return process

    def run(self, *command, expect=0, input=None, **options):
        """Runs a command to its end and checks its exit code, unless None."""
        return finish(self.start(*command, **options), expect, input)

    def npuctl(self, *arguments, **options):
        """Runs npuctl as a thin client, with no access to the device."""
        return self.run("npuctl", *arguments, on_device=False, **options)

    def spawn_npud(self, *flags):
        """Starts npud, with its log in npud.log, and does not wait for it."""
        with open(self.dir / "npud.log", "a") as file:
            self.npud = self.start(
                "npud", "--socket", self.socket, *flags, stdout=file, stderr=file
            )

    @property
    def log(self):
        return (self.dir / "npud.log").read_text()

    def await_log(self, text):
        """Returns the log once it has `text`. npud writes it in the background."""
        wait_for(lambda: text in self.log, f"{text!r} in the log")
        return self.log

    def start_npud(self, *flags):
        """Starts npud and waits until its device is ready."""
        self.spawn_npud(*flags)
        # pytest shows this when a test fails.
        self._stack.callback(lambda: print(self.log[-20000:]))

        def ready():
            assert self.npud.poll() is None, self.log
            result = self.npuctl("status", "--json", expect=None)
            return result.returncode == 0 and (
                json.loads(result.stdout)["device"]["state"] == "ready"
            )

        wait_for(ready, "npud")
        return self

    def status(self):
        return json.loads(self.npuctl("status", "--json").stdout)

    def set(self, **settings):
        """Changes npusim's keys while the machine runs."""
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        self.run(*self.prefix, *flags, on_device=False)

    def report(self):
        """npusim's counts since the machine was made."""
        path = self.dir / "report.json"
        self.run(*self.prefix, "--report", path, "--", "true", on_device=False)
        return json.loads(path.read_text())


def finish(process, expect=0, input=None):
    """Waits for a process and checks its exit code, unless None."""
    stdout, stderr = process.communicate(input, timeout=PATIENCE)
    if expect is not None:
        assert process.returncode == expect, f"{process.args}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def _kill_group(process):
    # Once it has been waited for, a process with its id is somebody else's.
    if process.returncode is not None and Path(f"/proc/{process.pid}").exists():
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
