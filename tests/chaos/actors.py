"""The programs of a chaos run, and the books that are kept on them."""

import collections
import contextlib
import itertools
import signal
import subprocess

from tests.daemon.client import design_files, words
from tests.daemon.rig import PROGRAMS
from tests.harness import PATIENCE

EXIT_NO_DAEMON = 69
GATED_RUNS = 20


class Clients:
    """Keeps `count` load clients running. Each checks its own bytes."""

    def __init__(self, rig, rng, count):
        self._rig, self._rng = rig, rng
        self._serial = itertools.count()
        self._files = {}
        self.letters = collections.Counter()
        # Jobs that had no outcome yet when their client was killed.
        self.orphans = 0
        for _ in range(count):
            self._start()

    @property
    def processes(self):
        return list(self._files)

    def _start(self):
        serial, seed = next(self._serial), self._rng.randrange(1 << 30)
        path = self._rig.dir / f"client-{serial}"
        group = "" if serial % 2 else f"group-{serial % 4}"
        with open(path, "w") as out, open(self._rig.dir / "errors", "a") as errors:
            process = self._rig.load_client(
                seed, 3, 1 << 30, group, stay=8, stdout=out, stderr=errors
            )
        self._files[process] = path, 0

    def poll(self):
        for process in self._files:
            assert process.poll() is None, (process.args[3:], self.errors()[-5:])
            self._read(process)

    def _read(self, process):
        path, offset = self._files[process]
        with open(path) as file:
            file.seek(offset)
            self.letters.update(file.read())
            self._files[process] = path, file.tell()

    def _end(self, process, expected):
        """Returns how many of its jobs got no outcome."""
        process.stdin.close()
        assert process.wait(PATIENCE) == expected, self.errors()[-5:]
        self._read(process)
        text = self._files.pop(process)[0].read_text()
        return text.count("s") - sum(map(text.count, ".LR"))

    def kill(self, process):
        process.kill()
        self.orphans += self._end(process, -signal.SIGKILL)
        self._start()

    def finish(self):
        for process in self._files:
            process.stdin.close()
        for process in self.processes:
            assert self._end(process, 0) == 0

    def errors(self):
        return (self._rig.dir / "errors").read_text().splitlines()


class GatedPrograms:
    """Keeps `count` XRT programs running under the gate, and checks their output."""

    def __init__(self, rig, rng, count):
        self._rig, self._rng = rig, rng
        self._serial = itertools.count()
        self._jobs = {}
        self.exits = collections.Counter()
        (rig.dir / "input").write_bytes(words(0))
        for _ in range(count):
            self._start()

    @property
    def processes(self):
        return list(self._jobs)

    def _start(self):
        addend = self._rng.randrange(32)
        out = self._rig.dir / f"gated-{next(self._serial)}"
        flags = self._rng.choice([[], [], [], ["--contexts", 2]])
        with open(out.with_suffix(".log"), "w") as log:
            process = self._rig.start(
                *("npuctl", "exec", *flags, "--", PROGRAMS / "xrt_run"),
                *design_files(f"add_{addend}", self._rig.device),
                *("--in", f"0={self._rig.dir}/input", "--out", f"1={out}"),
                *("--repeat", GATED_RUNS),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._jobs[process] = out, addend

    def _end(self, process):
        out, addend = self._jobs.pop(process)
        code = process.wait(PATIENCE)
        self.exits[code] += 1
        log = out.with_suffix(".log").read_text()
        assert code in (0, EXIT_NO_DAEMON, -signal.SIGKILL), log
        assert code != 0 or out.read_bytes() == words(addend)
        with contextlib.suppress(FileNotFoundError):
            out.unlink()

    def poll(self):
        for process in self.processes:
            if process.poll() is not None:
                self._end(process)
                self._start()

    def finish(self):
        for process in self.processes:
            self._end(process)
