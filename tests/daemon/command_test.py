"""`npud -- CMD`."""

import json
import signal
import stat
from pathlib import Path

import pytest

from tests.daemon.rig import Rig, children, is_alive, run_arguments
from tests.harness import finish, wait_for


@pytest.fixture
def rig():
    with Rig(npud=False) as rig:
        yield rig


def shell(rig, script, *arguments, **options):
    return rig.start("npud", "--", "sh", "-c", script, "sh", *arguments, **options)


def test_the_command_runs_jobs_and_keeps_its_streams(rig):
    script = 'cat; cd /; npuctl run "$@" --json >&2'
    result = finish(shell(rig, script, *run_arguments("copy")), input="piped")
    assert result.stdout == "piped"
    assert json.loads(result.stderr)["state"] == "completed"


def test_the_arguments_are_not_npuds(rig):
    words = ["--budget", "--", "--help", "a b", ""]
    result = rig.run("npud", "--", "printf", "[%s]", *words)
    assert result.stdout == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize(
    "script, code",
    [("true", 0), ("exit 2", 2), ("exit 255", 255), ("kill -USR1 $$", -signal.SIGUSR1)],
)
def test_npud_exits_as_the_command_does(rig, script, code):
    assert finish(shell(rig, script), expect=code).stderr == ""


def test_a_command_that_cannot_run(rig):
    missing = rig.run("npud", "--", "no-such-program", expect=127)
    assert "no-such-program" in missing.stderr
    assert "/dev/null" in rig.run("npud", "--", "/dev/null", expect=126).stderr


def test_the_command_does_not_run_without_a_device(rig):
    rig.set(failing_opens=1, open_errno=13)
    assert rig.run("npud", "--", "echo", "ran", expect=77).stdout == ""
    rig.set(present=0)
    assert rig.run("npud", "--", "echo", "ran", expect=2).stdout == ""


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_goes_to_the_command_which_is_still_served(rig, name):
    script = f"""trap 'kill $!; npuctl run "$@" && exit 7' {name}
                 sleep 600 >/dev/null 2>&1 & echo ready; wait"""
    # A shell cannot trap a signal that was ignored when it started.
    words = ("env", "--default-signal", "npud", "--", "sh", "-c", script, "sh")
    npud = rig.start(*words, *run_arguments("copy"))
    assert npud.stdout.readline() == "ready\n"
    npud.send_signal(signal.Signals[f"SIG{name}"])
    finish(npud, expect=7)


def test_the_command_inherits_nothing_of_npuds(rig):
    script = "ls /proc/self/fd; ulimit -n; grep '^Sig[BI]' /proc/self/status; umask"
    limited = ("prlimit", "--nofile=512:")
    plain = rig.run(*limited, "sh", "-c", script).stdout
    assert rig.run(*limited, "npud", "--", "sh", "-c", script).stdout == plain


def test_the_socket_is_private_and_nothing_is_left(rig):
    script = 'echo "$NPUD_SOCKET"; npuctl run "$@" --share kept >&2; echo; read _'
    npud = shell(rig, script, *run_arguments("copy"))
    socket = Path(npud.stdout.readline().strip())
    npud.stdout.readline()
    assert socket != rig.socket and socket.is_socket()
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    assert rig.report()["contexts_live"] == 1
    started = children(npud.pid)
    finish(npud, input="\n")
    assert not socket.parent.exists()
    wait_for(lambda: not any(map(is_alive, started)), "the workers to end")
    assert rig.report()["contexts_live"] == 0


def test_a_long_temporary_folder(rig):
    folder = rig.dir / ("x" * 110)
    folder.mkdir()
    rig.run("npud", "--", "npuctl", "status", env={"TMPDIR": str(folder)})
