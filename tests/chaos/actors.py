"""The programs of a chaos run, and the books that are kept on them."""

import collections
import itertools
import signal
import subprocess

from tests.daemon.rig import PROGRAMS
from tests.harness import DESIGNS, PATIENCE

EXIT_NO_DAEMON = 69
GATED_RUNS = 40
# Contexts, threads and flags. No NPU has room for 40.
GATED_KINDS = [(1, 1, []), (2, 1, ["--contexts", 2]), (10, 1, []), (40, 4, [])]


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
    """Keeps `count` XRT programs running under the gate. Each checks its own bytes."""

    def __init__(self, rig, rng, count):
        self._rig, self._rng = rig, rng
        self._serial = itertools.count()
        self._jobs = {}
        self.exits = collections.Counter()
        # How many said that a context of theirs came back.
        self.swapped = 0
        for _ in range(count):
            self._start()

    @property
    def processes(self):
        return list(self._jobs)

    def _start(self):
        path = self._rig.dir / f"gated-{next(self._serial)}.log"
        contexts, threads, flags = self._rng.choice(GATED_KINDS)
        with open(path, "w") as log:
            process = self._rig.start(
                *("npuctl", "exec", *flags, "--", PROGRAMS / "gate/xrt_many"),
                *(DESIGNS, self._rig.device, contexts, GATED_RUNS // contexts, threads),
                "plain",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._jobs[process] = path

    def _end(self, process):
        code = process.wait(PATIENCE)
        self.exits[code] += 1
        log = self._jobs.pop(process).read_text()
        assert code in (0, EXIT_NO_DAEMON, -signal.SIGKILL), log
        assert code != 0 or "PASS!" in log
        self.swapped += "take turns" in log

    def poll(self):
        for process in self.processes:
            if process.poll() is not None:
                self._end(process)
                self._start()

    def finish(self):
        for process in self.processes:
            self._end(process)
