"""What clients meet at systemd's sockets while npud stops, or cannot start."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import npud
import numpy as np
import pytest

from tests.daemon.rig import PROGRAMS, run_arguments
from tests.harness import PATIENCE, finish, wait_for
from tests.service.manager import Manager

IMPATIENT = {"answer_timeout": 0.05, "reconnect_timeout": 0.05}


def connect_impatiently(manager):
    def attempt():
        with contextlib.suppress(npud.Unavailable):
            return npud.connect(manager.socket, **IMPATIENT)

    return wait_for(attempt, "a connection")


def stop_slowly(manager, before=lambda: None):
    """Has npud wait for a job that never ends. Returns what `before` does."""
    manager.activate("--run-timeout", "1h")
    manager.hear("READY=1")
    result = before()
    manager.running(manager.client("slow").load("hang"))
    manager.npud.terminate()
    wait_for(lambda: os.path.exists(f"{manager.socket}.stopping"), "the mark")
    return result


def test_timeouts_do_not_run_while_running_jobs_finish():
    with ThreadPoolExecutor() as pool, Manager(watchdog_ms=0) as manager:
        connected = stop_slowly(manager, lambda: connect_impatiently(manager))
        allocation = pool.submit(connected.zeros, 1, np.int8)
        newcomer = pool.submit(npud.connect, manager.socket, **IMPATIENT)
        listener = manager.sockets[1]
        listener.settimeout(PATIENCE)
        # Each connection after the first follows a timeout.
        with contextlib.ExitStack() as unanswered:
            for _ in range(8):
                unanswered.enter_context(listener.accept()[0])
            assert not newcomer.done() and not allocation.done()

        # With the npud gone and no other, they do run.
        manager.npud.kill()
        for call in (newcomer, allocation):
            assert isinstance(call.exception(PATIENCE), npud.Unavailable)


def test_npuctl_run_says_that_npud_is_stopping_and_keeps_its_deadline():
    with Manager(watchdog_ms=0) as manager:
        stop_slowly(manager)
        manager.hear("still running: 'slow' (uid ")
        patient = manager.npuctl_run("copy")
        late = manager.npuctl_run("copy", "--queue-timeout", "50ms")
        assert "npud is stopping" in finish(late, expect=75).stderr
        assert "npud is stopping" in patient.stderr.readline()
        status = manager.start("npuctl", "status", on_device=False)
        assert "npud is stopping" in status.stderr.readline()
        manager.npud.terminate()
        manager.npud.wait(PATIENCE)
        manager.activate()
        finish(patient)
        finish(status)


@contextlib.contextmanager
def starting_in_vain(manager, code, *flags):
    """As systemd does, starts npud again whenever it has left."""
    done = threading.Event()

    def restart():
        while not done.is_set():
            daemon = manager.activate(*flags)
            wait_for(lambda d=daemon: done.is_set() or d.poll() is not None, "its end")
            daemon.terminate()
            assert daemon.wait() in (code, -signal.SIGTERM)

    with ThreadPoolExecutor() as pool:
        restarts = pool.submit(restart)
        try:
            yield
        finally:
            done.set()
        restarts.result()


@pytest.mark.parametrize(
    "config, fault, code, client_code, cause",
    [
        ("", {"present": 0}, 2, 69, "no NPU"),
        ("", {"access": 0}, 77, 69, "render"),
        ("", {"memlock_kib": 64}, 74, 74, "memlock"),
        ("quantum = 'soon'\nbudget = 0", {}, 2, 69, "npud.toml:2"),
    ],
)
def test_clients_hear_why_npud_cannot_start(config, fault, code, client_code, cause):
    with Manager(config, **fault) as manager:
        clients = [
            manager.npuctl_run("copy"),
            manager.start("npuctl", "exec", "--contexts=1", "--", "true"),
        ]
        with starting_in_vain(manager, code):
            assert cause in manager.hear("STATUS=npud cannot start")
            for client in clients:
                error = finish(client, expect=client_code).stderr
                assert "npud cannot start: " in error and cause in error
                assert "lost" not in error


def test_doctor_hears_of_a_mistake_in_the_command_line():
    with Manager() as manager:
        doctor = manager.start("npuctl", "doctor")
        with starting_in_vain(manager, 2, "--bugdet", 3):
            report = finish(doctor, expect=1).stdout
        assert "command line has a mistake" in report and "mend that" in report


def test_a_gated_program_waits_until_npud_is_mended():
    with Manager("budget = 0") as manager:
        with starting_in_vain(manager, 2):
            manager.hear("cannot start")
            program = manager.gated_xrt_run("copy")
            assert "waiting" in program.stderr.readline()
            command = (PROGRAMS / "xrt_run", *run_arguments("copy"))
            hasty = ("npuctl", "exec", "--timeout=0", "--", *command)
            assert "cannot start" in manager.run(*hasty, expect=69).stderr
        manager.config.write_text("")
        manager.activate()
        finish(program)
