"""Kills and stops real processes at random under load, then balances the books.

The seed fixes the jobs and the order of the blows. Blows are paced by completed
jobs, so a slow machine gets as many as a fast one.
"""

import contextlib
import os
import random
import signal
import time

from tests.chaos.actors import GATED_RUNS, Clients, GatedPrograms
from tests.daemon.rig import Rig, children, descriptors, process_status, resident_kib
from tests.harness import PATIENCE, wait_for

CLIENTS, GATED = 32, 3
LONGEST_STOP = 0.2
BLOWS = [
    *[("kill", "client"), ("kill", "worker"), ("stop", "worker")] * 2,
    *[("stop", "client"), ("kill", "gated"), ("stop", "gated"), ("stop", "npud")],
]
RESTARTS = [("kill", "npud"), ("terminate", "npud")]
# What the allocator may keep of a peak.
MEMORY_SLACK_KIB = 16 << 10


class Chaos:
    def __init__(self, rig, seed):
        self.rig, self.rng = rig, random.Random(seed)
        self.clients = Clients(rig, random.Random(seed + 1), CLIENTS)
        self.gated = GatedPrograms(rig, random.Random(seed + 2), GATED)
        self.blows = 0
        # When to wake whom.
        self._stopped = []

    def work_until(self, completed):
        def progress():
            self._wake(time.monotonic())
            self.clients.poll()
            self.gated.poll()
            assert self.rig.npud.poll() is None, "npud died by itself"
            return self.clients.letters["."] >= completed

        wait_for(progress, f"{completed} jobs")

    def strike(self, verb, victim):
        choice, pause = self.rng.random(), self.rng.uniform(0, LONGEST_STOP)
        self.blows += 1
        if victim == "npud" and verb != "stop":
            self._wake()
            getattr(self.rig.npud, verb)()
            assert self.rig.npud.wait(PATIENCE) in (0, -signal.SIGKILL, -signal.SIGTERM)
            self.rig.spawn_npud(*self.rig.flags)
        elif (verb, victim) == ("kill", "client"):
            self.clients.kill(self.clients.processes[int(choice * CLIENTS)])
        else:
            for pidfd in self._open(victim, choice):
                send(pidfd, signal.SIGKILL if verb == "kill" else signal.SIGSTOP)
                self._stopped.append((time.monotonic() + pause, pidfd))

    def _open(self, victim, choice):
        """Descriptors of one victim's processes, which no stranger can inherit."""
        npud = self.rig.npud
        if victim == "worker":
            workers = children(npud.pid)
            return open_children(npud.pid, workers[int(choice * len(workers)) :][:1])
        group = {"client": self.clients, "gated": self.gated}.get(victim)
        processes = group.processes if group else [npud]
        pid = processes[int(choice * len(processes))].pid
        inner = children(pid) if victim == "gated" else []
        return open_children(pid, inner) + open_children(os.getpid(), [pid])

    def _wake(self, now=float("inf")):
        for entry in [entry for entry in self._stopped if entry[0] <= now]:
            self._stopped.remove(entry)
            send(entry[1], signal.SIGCONT)
            os.close(entry[1])

    def finish(self):
        self._wake()
        self.clients.finish()
        self.gated.finish()


def open_children(parent, pids):
    pidfds = []
    for pid in pids:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, pidfd := os.pidfd_open(pid))
            if int(process_status(pid)["PPid"]) == parent:
                pidfds.append(os.dup(pidfd))
    return pidfds


def send(pidfd, number):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, number)


def levels(rig):
    """What npud holds, but for the designs that it stores on purpose."""
    state, pid = rig.state(), rig.npud.pid
    return {
        "descriptors": len(descriptors(pid)) - state.store.artifacts,
        "workers": len(children(pid)),
        "connections": state.connections,
        "slots": state.budget.used + len(state.queue),
        "contexts": rig.report()["contexts_live"],
    }


def run(seed, jobs, rounds, **machine):
    """Returns the figures of a run of `jobs` completed jobs or more."""
    flags = ("--idle-timeout", "500ms", "--spare-workers", 2, "--log-level", "warning")
    # With no hangs, the watchdog could only hit a stopped process.
    with Rig(*flags, watchdog_ms=0, **machine) as rig:
        # The spares, and the worker that counts outsiders.
        wait_for(lambda: len(children(rig.npud.pid)) == 3, "the spare workers")
        rig.until(lambda s: s.connections == 1, "earlier connections to end")
        start, start_kib = levels(rig), resident_kib(rig.npud.pid)

        chaos, blows = Chaos(rig, seed), []
        for number in range(rounds):
            # The last npud must live long enough to show a leak.
            deck = BLOWS + (RESTARTS if number < rounds * 2 // 3 else [])
            blows += chaos.rng.sample(deck, len(deck))
        for blow in blows:
            chaos.work_until(chaos.clients.letters["."] + jobs // len(blows) + 1)
            chaos.strike(*blow)
        chaos.finish()

        def excess():
            return {k: (start[k], v) for k, v in levels(rig).items() if v > start[k]}

        with contextlib.suppress(AssertionError):
            wait_for(lambda: not excess(), "npud to come to rest")
        assert not excess()
        end_kib = resident_kib(rig.npud.pid)
        # A sanitizer, which reserves terabytes, holds freed memory back.
        if int(process_status(rig.npud.pid)["VmSize"].split()[0]) < 1 << 30:
            assert end_kib <= start_kib + MEMORY_SLACK_KIB
        return {**balance(rig, chaos), **start, "memory_kib": (start_kib, end_kib)}


def balance(rig, chaos):
    """Checks the clients' books against the device's."""
    letters, exits, report = chaos.clients.letters, chaos.gated.exits, rig.report()
    orphans = chaos.clients.orphans
    assert letters["s"] == letters["."] + letters["L"] + letters["R"] + orphans
    unexpected = [
        line
        for line in chaos.clients.errors()
        if not line.startswith(("ABORTED", "UNAVAILABLE"))
    ]
    assert not unexpected
    certain = letters["."] + GATED_RUNS * exits[0]
    doubtful = letters["L"] + orphans + GATED_RUNS * exits[-signal.SIGKILL]
    assert certain <= report["runs"] <= certain + doubtful
    assert exits[0] > 0 and letters["f"] > 0
    assert report["stray_accesses"] == 0
    assert report["creations_overlapping"] == 0
    assert report["contexts_peak"] <= rig.state().budget.limit
    return {
        "blows": chaos.blows,
        "completed": letters["."],
        "fast_path": letters["f"],
        "lost": letters["L"],
        "refused": letters["R"],
        "orphans": orphans,
        "gated": dict(exits),
        "swapped": chaos.gated.swapped,
        "runs": (certain, report["runs"], certain + doubtful),
        "contexts_created": report["contexts_created"],
    }
