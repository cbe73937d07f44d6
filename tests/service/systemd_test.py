"""npud's side of socket activation, notification, the journal and recovery."""

import shutil
import socket
import subprocess
import sys

import pytest

from tests.daemon.rig import Rig, needs_root
from tests.harness import PATIENCE, ROOT, finish
from tests.service.manager import Manager

# Mounts a folder on /run, and declares standard error to be the journal's.
WITH_JOURNAL = """
import ctypes, os, sys
assert ctypes.CDLL(None).mount(sys.argv[1].encode(), b"/run", None, 4096, None) == 0
os.environ["JOURNAL_STREAM"] = f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}"
os.execvp(sys.argv[2], sys.argv[2:])
"""


def test_connections_wait_through_a_restart():
    with Manager() as manager:
        for _ in range(2):
            early = manager.npuctl_run("copy")
            npud = manager.activate()
            manager.hear("READY=1")
            finish(early)
            manager.gated().hold(1).leave()
            npud.terminate()
            manager.hear("STOPPING=1")
            finish(npud)
            for each in manager.sockets:
                with socket.socket(socket.AF_UNIX, each.type) as client:
                    client.connect(each.getsockname())


def test_a_missing_socket_is_named():
    with Manager() as manager:
        manager.sockets.pop()
        finish(manager.activate(), expect=2)
        assert f"ListenSequentialPacket={manager.socket}.buffers" in manager.log


def test_workers_still_start_after_an_upgrade_replaces_the_program():
    with Manager("spare-workers = 0") as manager:
        program = manager.dir / "npud"
        shutil.copy(ROOT / "bin/npud", program)
        manager.activate(program=program)
        manager.hear("READY=1")
        program.unlink()
        shutil.copy("/bin/false", program)
        for _ in range(2):
            manager.client().load("add_1").check()


def test_the_status_line_and_the_watchdog_follow_the_core():
    with Manager() as manager:
        manager.activate(WATCHDOG_USEC="400000")
        manager.hear("STATUS=ready: 0 of 16")
        manager.gated().hold(2)
        manager.hear("2 of 16")
        for _ in range(3):
            manager.hear("WATCHDOG=1")


def test_a_wrapped_command_keeps_the_notifications_to_itself():
    with Manager() as manager:
        manager.run(
            "npud", "--", "true", env={"NOTIFY_SOCKET": str(manager.dir / "notify")}
        )
        with pytest.raises(BlockingIOError):
            manager.notifications.recv(1, socket.MSG_DONTWAIT)


@needs_root
def test_the_journal_gets_fields():
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("needs a mount namespace")
    with Manager() as manager:
        (manager.dir / "run/systemd/journal").mkdir(parents=True)
        journal = manager.bind("run/systemd/journal/socket", socket.SOCK_DGRAM)
        journal.settimeout(PATIENCE)
        path = manager.dir / "own.sock"
        wrapper = ("unshare", "--mount", sys.executable, "-Sc", WITH_JOURNAL)
        manager.start(*wrapper, manager.dir / "run", "npud", "--socket", path)
        while b"MESSAGE=serving" not in (entry := journal.recv(65536)):
            pass
        assert b"PRIORITY=6\n" in entry
        manager.env["NPUD_SOCKET"] = str(path)
        job = manager.npuctl_run("copy", "--label", "a\nPRIORITY=0")
        while b"NPUD_JOB=" not in (entry := journal.recv(65536)):
            pass
        fields = dict(line.split("=", 1) for line in entry.decode().splitlines())
        assert (fields["NPUD_UID"], fields["NPUD_PID"]) == ("0", str(job.pid))
        assert fields["NPUD_LABEL"].startswith("a") and fields["PRIORITY"] == "6"


def test_the_recovery_unit_runs_the_command():
    with Manager() as manager:
        mend = f"npusim --state {manager.dir}/npu --set wedged=0"
        manager.config.write_text(
            f'recovery-command = "cat; echo $WHO; {mend}; exit 3"'
        )
        listener = manager.bind("it's $here", socket.SOCK_STREAM)
        listener.settimeout(PATIENCE)
        manager.activate("--recovery-socket", listener.getsockname())
        manager.hear("READY=1")
        manager.set(wedged=1)
        manager.npuctl_run("copy")
        with listener.accept()[0] as request:
            command = ("npud", "--config", manager.config, "--run-recovery")
            unit = manager.run(
                *command, stdin=request, env={"WHO": "unit"}, on_device=False, expect=3
            )
        assert unit.stdout == "unit\n"
        manager.await_log("recovery command exited with 3")
        manager.until_device("ready")


def test_a_missing_recovery_unit_is_named():
    with Rig(npud=False) as rig:
        flags = ("--request-recovery", "--recovery-socket", rig.dir / "none")
        assert "npud-recovery.socket" in rig.run("npud", *flags, expect=2).stderr
