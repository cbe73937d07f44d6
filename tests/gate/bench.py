"""A simulated machine with npud, and gated programs that a test steers."""

import contextlib
import json
import os
import select
import sys
import tempfile
from pathlib import Path

from tests.harness import DESIGNS, PATIENCE, ROOT, Machine, finish, wait_for

GATE = ROOT / "lib/npud/libnpud_gate.so"
SOURCES = Path(__file__).absolute().parents[2]
SCRIPTS = SOURCES / "tests/programs/gate"
PROGRAMS = Path("tests/programs/gate").absolute()
ACTOR = [sys.executable, "-S", SCRIPTS / "raw_actor.py"]
FAST = {"open_ms": 0, "create_ms": 2, "resume_ms": 0}


def gated(*flags):
    return ["npuctl", "exec", *flags, "--"]


class Actor:
    """A raw_actor.py. Calling it evaluates an expression there."""

    def __init__(self, machine, prefix, **options):
        with tempfile.NamedTemporaryFile(dir=machine.dir, delete=False) as log:
            self._log = Path(log.name)
            self.process = machine.start(*prefix, *ACTOR, stderr=log, **options)
        self._unread = b""

    def send(self, expression):
        self.process.stdin.write(expression + "\n")
        self.process.stdin.flush()
        return self

    def answered(self, timeout=0):
        fd = self.process.stdout.fileno()
        return bool(self._unread or select.select([fd], [], [], timeout)[0])

    def result(self):
        while b"\n" not in self._unread:
            fd = self.process.stdout.fileno()
            assert select.select([fd], [], [], PATIENCE)[0], self.stderr
            assert (more := os.read(fd, 1 << 16)), self.stderr
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def __call__(self, expression):
        return self.send(expression).result()

    def hold(self, count=1):
        handles = self(f"[create() for _ in range({count})]")
        assert min(handles) > 0, self.stderr
        return self

    def end(self, expect=0):
        finish(self.process, expect)

    @property
    def stderr(self):
        return self._log.read_text()


class Bench(Machine):
    """A Machine with a quick device, whose npud is running."""

    def __init__(self, device="npu2", flags=(), driver="staging", **settings):
        super().__init__(device, ["--driver", driver], **{**FAST, **settings})
        self.flags = flags

    def __enter__(self):
        try:
            return self.start_npud(*self.flags)
        except BaseException:
            self.__exit__()
            raise

    @contextlib.contextmanager
    def scope(self):
        """Ends the processes started inside it, so that tests can share npud."""
        outer = self._stack
        with contextlib.ExitStack() as self._stack:
            yield
        self._stack = outer

    def actor(self, *flags, **options):
        return Actor(self, gated(*flags), **options)

    def firm_actor(self, *flags):
        """One whose contexts are never swapped out, though it reserves none."""
        return self.actor(*flags, env={"NPUD_FIRM": "1"})

    def outsider(self):
        return Actor(self, [])

    def job(self, *flags, prefix=(), n=1):
        """Starts one `npuctl run`."""
        folder = DESIGNS / f"add_{n}" / self.device
        files = (folder / "final.xclbin", folder / "insts.bin")
        sizes = ("--size", "0=4096", "--size", "1=4096")
        return self.start(*prefix, "npuctl", "run", *files, *sizes, *flags)

    def used(self):
        return self.status()["budget"]["used"]

    def await_used(self, count):
        wait_for(lambda: self.used() == count, f"{count} slots to be used")

    def await_queue(self, length):
        """Returns the labels in the queue, once it has this length."""

        def labels():
            queue = self.status()["queue"]
            return len(queue) == length and [[w["owner"]["label"] for w in queue]]

        return wait_for(labels, f"a queue of {length}")[0]

    def assert_charged(self, count):
        """Checks that npud and the device agree, now and not only in passing."""
        self.await_used(count)
        assert self.report()["contexts_live"] == count
        assert self.used() == count

    def assert_orderly(self):
        report = self.report()
        assert report["creations_overlapping"] == 0
        assert report["unsafe_listings"] == 0
        assert report["creations_refused"] == 0
        return report
