"""What clients meet at systemd's sockets while npud stops, or cannot start."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import npud
import numpy as np
import pytest

from tests.harness import PATIENCE, finish, wait_for
from tests.service.manager import Manager

IMPATIENT = {"answer_timeout": 0.05, "reconnect_timeout": 0.05}


def connect_impatiently(manager):
    with contextlib.suppress(npud.Unavailable):
        return npud.connect(manager.socket, **IMPATIENT)


def test_timeouts_do_not_run_while_running_jobs_finish():
    with ThreadPoolExecutor() as pool, Manager(watchdog_ms=0) as manager:
        manager.activate("--run-timeout", "1h")
        manager.hear("READY=1")
        connected = wait_for(lambda: connect_impatiently(manager), "a connection")
        manager.running(manager.client().load("hang"))
        manager.npud.terminate()
        wait_for(lambda: os.path.exists(f"{manager.socket}.stopping"), "the mark")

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


@pytest.mark.parametrize(
    "config, fault, code, cause",
    [
        ("", {"present": 0}, 2, "no NPU"),
        ("", {"access": 0}, 77, "render"),
        ("quantum = 'soon'\nbudget = 0", {}, 2, "npud.toml:2"),
    ],
)
def test_clients_hear_why_npud_cannot_start(config, fault, code, cause):
    with Manager(config, **fault) as manager:
        clients = [
            manager.npuctl_run("copy"),
            manager.start("npuctl", "drain", on_device=False),
            manager.start("npuctl", "exec", "--contexts=1", "--", "true"),
        ]
        # As systemd does, for as long as anyone waits.
        while any(client.poll() is None for client in clients):
            finish(manager.activate(), expect=code)
        assert cause in manager.hear("STATUS=npud cannot start")
        for client in clients:
            error = finish(client, expect=69).stderr
            assert "npud cannot start: " in error and cause in error
            assert error.count("\n") == 1 and "lost" not in error

        manager.config.write_text("")
        manager.set(present=1, access=1)
        late = manager.npuctl_run("copy")
        manager.activate()
        finish(late)
