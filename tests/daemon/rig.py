"""A simulated machine with npud, and what its tests do to both."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.daemon.client import Client, as_user, design_files, words
from tests.daemon.stubs import api
from tests.harness import DESIGNS, PATIENCE, Machine, wait_for

FAMILIES = ["staging", "mainline", "mainline-old", "out-of-tree"]
# With no autosuspend or swapping, so that a slow test loses no state.
QUICK = {
    "open_ms": 0,
    "create_ms": 1,
    "spin_us": 0,
    "autosuspend_ms": 0,
    "swap_out_ms": 0,
}
ALICE, BOB = 61001, 61002
PROGRAMS = Path("tests/programs").absolute()
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes its user")


def run_arguments(design, generation="npu2"):
    """For `npuctl run` or xrt_run."""
    return *design_files(design, generation), "--size", "0=4096", "--size", "1=4096"


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2][1] != "Z"
    except OSError:
        return False


def stop(pid):
    """SIGSTOP, which takes a while to reach every thread."""
    os.kill(pid, signal.SIGSTOP)

    def stopped():
        stats = Path(f"/proc/{pid}/task").glob("*/stat")
        return all(stat.read_text().rpartition(")")[2][1] == "T" for stat in stats)

    wait_for(stopped, f"process {pid} to stop")


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if stat.read_text().rpartition(")")[2].split()[1] == str(pid):
                found.append(int(stat.parent.name))
    return found


def descriptors(pid):
    """What a process's descriptors refer to."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link))
    return targets


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {k: v.strip() for k, _, v in (line.partition(":") for line in lines)}


needs_sys_admin = pytest.mark.skipif(
    not int(process_status("self")["CapEff"], 16) >> 21 & 1,
    reason="the driver lets only CAP_SYS_ADMIN set a power mode",
)


def resident_kib(pid):
    return int(process_status(pid)["RssAnon"].split()[0])


class Holder:
    """A program that makes contexts with its own ioctls."""

    def __init__(self, process):
        self.process = process

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return self

    def result(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression):
        return self.send(expression).result()

    def hold(self, count, columns=1):
        assert min(self(f"[create({columns}) for _ in range({count})]")) > 0
        return self

    def leave(self):
        self.process.stdin.close()
        self.process.wait()


class Rig(Machine):
    """A quick device. Entering starts npud with `flags`, unless `npud` is off."""

    def __init__(self, *flags, device="npu2", driver="staging", npud=True, **settings):
        super().__init__(device, ["--driver", driver])
        self.flags = flags
        self._wants_npud = npud
        self._settings = {**QUICK, **settings}
        self._monitor = None

    def __enter__(self):
        try:
            self.dir.chmod(0o755)
            # Once, so that later launches do not undo a test's changes.
            self.set(**self._settings)
            return self.start_npud(*self.flags) if self._wants_npud else self
        except BaseException:
            self.__exit__()
            raise

    def launch_npud(self, *flags, **options):
        """Starts npud without waiting for its device."""
        self.npud = self.start("npud", "--socket", self.socket, *flags, **options)
        self._monitor = None
        wait_for(lambda: self.npuctl("status", expect=None).returncode == 0, "npud")
        return self.npud

    def spawn_npud(self, *flags):
        self._monitor = None
        return super().spawn_npud(*flags)

    def stop_npud(self, number):
        os.kill(self.state().pid, number)
        self.npud.wait(PATIENCE)

    def connect(self):
        return self._stack.enter_context(Client(self.socket, self.device))

    def client(self, label="", group="", uid=None, groups=(0,)):
        with contextlib.nullcontext() if uid is None else as_user(uid, groups):
            return self.connect().hello(label=label, share_group=group)

    def state(self, cached=True):
        """The status as a message. By default it does not touch the device."""
        self._monitor = self._monitor or self.connect()
        return self._monitor.call("GetStatus", cached=cached)

    def until(self, condition, what):
        """Returns the first status that meets the condition."""
        return wait_for(lambda: condition(s := self.state()) and [s], what)[0]

    def until_used(self, count):
        return self.until(lambda s: s.budget.used == count, f"{count} used slots")

    def until_queued(self, count):
        return self.until(lambda s: len(s.queue) == count, f"{count} waiters").queue

    def until_device(self, state):
        return self.until(lambda s: s.device.state == state, f"a {state} device")

    def until_runs(self, count):
        wait_for(lambda: self.report()["runs"] >= count, f"{count} runs to start")

    def worker_of(self, label):
        contexts = self.state().contexts
        (pid,) = {c.holder_pid for c in contexts if c.owner.label == label}
        assert pid > 0
        return pid

    def running(self, kernel, *buffers, **options):
        """Starts a job, and returns its future once the device has taken it up."""
        runs = self.report()["runs"]
        future = kernel.start(*buffers, **options)
        self.until_runs(runs + 1)
        return future

    def outsider(self, *prefix):
        actor = PROGRAMS / "gate/raw_actor.py"
        return Holder(self.start(*prefix, sys.executable, "-S", actor))

    def gated(self, *flags):
        """Its contexts are firm, so that it keeps others waiting."""
        return self.outsider("env", "NPUD_FIRM=1", "npuctl", "exec", *flags, "--")

    def npuctl_run(self, design, *flags):
        """Starts one job in a process of its own."""
        arguments = (*run_arguments(design, self.device), *flags)
        return self.start("npuctl", "run", *arguments, on_device=False)

    def gated_xrt_run(self, design):
        """Starts an unchanged XRT program under the gate."""
        command = (PROGRAMS / "xrt_run", *run_arguments(design, self.device))
        return self.start("npuctl", "exec", "--", *command)

    def load_client(self, seed, kernels, jobs, group="", stay=1, **options):
        arguments = (DESIGNS, self.device, seed, kernels, jobs, group, stay)
        program = PROGRAMS / "load_client"
        return self.start(program, *arguments, on_device=False, **options)

    def run_load(self, clients, kernels, jobs):
        """Runs load clients in parallel, and checks that every job completes."""
        started = [
            self.load_client(seed, kernels, jobs, group="" if seed % 4 else "ci")
            for seed in range(1, clients + 1)
        ]
        for client in started:
            assert client.wait(PATIENCE) == 0, client.stderr.read()
            assert client.stdout.read().count(".") == jobs, client.stderr.read()

    @contextlib.contextmanager
    def bystander(self, **identity):
        """A well-behaved client, which must notice nothing of the block."""
        client = self.client("bystander", **identity)
        kernel, data = client.load("accumulator"), client.buffer(words(0))
        total = client.buffer()
        kernel.run(data, total)

        def check():
            runs = int.from_bytes(total.bytes[4:8], "little")
            result = kernel.run(data, total)
            assert result.context == api.CONTEXT_USE_REUSED
            possible = {runs + 1} if result.state_kept else {runs + 1, 1}
            assert int.from_bytes(total.bytes[4:8], "little") in possible
            assert data.bytes[:] == words(0)

        yield check
        check()
        self.client(**identity).load("add_1").check()

    def assert_orderly(self, limit=None):
        """Checks the budget's promises against the device's own counts."""
        report = self.report()
        assert report["creations_refused"] == 0
        assert report["creations_overlapping"] == 0
        assert report["unsafe_listings"] == 0
        assert report["contexts_peak"] <= (limit or self.state().budget.limit)
        return report
