"""`npuctl exec` as a wrapper, and the gate as a library."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.gate.bench import GATE, Actor, Bench, gated
from tests.harness import ROOT, Machine, finish


@pytest.fixture(scope="module")
def bench():
    with Bench() as bench:
        yield bench


def environment(bench, *prefix, **options):
    script = "import json, os; print(json.dumps(dict(os.environ)))"
    return json.loads(
        bench.run(*prefix, sys.executable, "-c", script, **options).stdout
    )


def install(prefix):
    """Copies npuctl and the gate, and returns the copies."""
    copies = [prefix / "bin/npuctl", prefix / GATE.relative_to(ROOT)]
    for copy in copies:
        copy.parent.mkdir(parents=True)
        shutil.copyfile(ROOT / copy.relative_to(prefix), copy)
        copy.chmod(0o755)
    return copies


# Each of these is in glibc 2.28's libc.so.6 itself. `tools/dev check containers`
# loads the gate there.
OLD_LIBC = """__errno_location __stack_chk_fail _exit access clock_gettime connect
    environ fflush_unlocked ftrylockfile getenv getpid lseek madvise memchr memcmp
    memcpy memmove memset mmap munmap poll ppoll prctl process_vm_readv
    program_invocation_short_name pthread_mutex_lock pthread_mutex_unlock
    pthread_setcancelstate read recv sched_yield send setenv sigaction sigaddset
    sigdelset sigemptyset sigfillset sigismember sigprocmask sigtimedwait socket stdout
    strlen syscall uname unsetenv write"""


def test_gate_needs_only_glibc_2_28():
    dynamic = subprocess.check_output(["readelf", "-dVW", GATE], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]
    assert "GLIBC_" not in dynamic
    symbols = subprocess.check_output(["readelf", "--dyn-syms", "-W", GATE], text=True)
    needed = set(re.findall(r"GLOBAL +DEFAULT +UND (\w+)", symbols))
    assert "syscall" in needed and not needed - set(OLD_LIBC.split())


def test_npuctl_loads_no_large_library():
    needed = subprocess.check_output(["ldd", ROOT / "bin/npuctl"], text=True)
    assert "libc.so" in needed
    assert not re.search("libgrpc|libprotobuf|libssl|libcrypto|libabsl", needed)


def test_gate_neither_exports_nor_imports_cxx_symbols():
    symbols = subprocess.check_output(["readelf", "--dyn-syms", "-W", GATE], text=True)
    assert " ioctl" in symbols
    assert not re.findall(r" _Z\w+| malloc\b", symbols)


def test_exit_status_streams_directory_and_words(bench, tmp_path):
    words = ["--", "-x", "", "a b", "[1,2]", '"q"', "--help"]
    script = 'cat; pwd; printf "<%s>" "$@" >&2; exit 42'
    command = [*gated(), "sh", "-c", script, "sh", *words]
    result = bench.run(*command, input="in\n", cwd=tmp_path, expect=42)
    assert result.stdout == f"in\n{tmp_path}\n"
    assert result.stderr == "".join(f"<{word}>" for word in words)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_signals_reach_the_command_and_its_death_is_ours(bench, number):
    actor = bench.actor("--contexts", "1", on_device=False)
    assert actor("os.getpid()") == actor.process.pid
    actor.process.send_signal(number)
    actor.end(-number)


def test_signal_state_and_descriptors_are_untouched(bench):
    def unusual():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for show in (
        ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
        ["ls", "/proc/self/fd"],
    ):
        options = {"on_device": False, "preexec_fn": unusual}
        bare = bench.run(*show, **options).stdout
        assert bench.run(*gated("--exclusive"), *show, **options).stdout == bare


def test_terminal_is_the_commands(bench):
    primary, secondary = pty.openpty()
    result = bench.run(*gated(), "tty", stdin=secondary, on_device=False)
    assert result.stdout.strip() == os.ttyname(secondary)
    os.close(primary)
    os.close(secondary)


def test_missing_command(bench, tmp_path):
    assert "'no-such'" in bench.run(*gated(), "no-such", expect=127).stderr
    assert "Permission denied" in bench.run(*gated(), tmp_path, expect=126).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "no command"),
        (["--"], "no command"),
        (["--contexts", "0", "--", "true"], "1 or more"),
        (["--contexts", "x", "--", "true"], "--contexts"),
        (["--contexts", "17", "--", "true"], "budget of 16"),
        (["--timeout", "soon", "--", "true"], "not a duration"),
        (["--timeout=-1", "--", "true"], "not a duration"),
        (["--require", "npu3", "--", "true"], "npu3"),
        (["--require", "npu1", "--", "true"], "this machine's NPU is npu2"),
    ],
)
def test_refusals(bench, words, message):
    assert message in bench.npuctl("exec", *words, expect=2).stderr


@pytest.mark.parametrize(
    "text, ms", [("90", 90_000), ("0.5", 500), ("2m", 120_000), ("inf", 10**12)]
)
def test_timeout_spellings(bench, text, ms):
    flags = gated("--require", "npu2", "--timeout", text)
    assert environment(bench, *flags)["NPUD_TIMEOUT_MS"] == str(ms)


def test_no_daemon_and_disable():
    with Machine() as machine:
        result = machine.run(*gated(), "echo", "ran", expect=69)
        assert f"'{machine.socket}'" in result.stderr and result.stdout == ""
        off = {"NPUD_DISABLE": "1"}
        bare = environment(machine, env=off)
        assert environment(machine, *gated("--exclusive"), env=off) == bare
        machine.run(*gated(), "true", env={"NPUD_DISABLE": "0"}, expect=69)


def test_no_permission():
    # Root needs its capabilities to pass a file's mode.
    user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    with Bench() as bench:
        actor = Actor(bench, user + gated())
        actor("open_device()")
        for path in (bench.socket, f"{bench.socket}.gate"):
            os.chmod(path, 0)
        assert "join the group" in bench.run(*user, *gated(), "true", expect=77).stderr
        actor.send("create()").end(77)


def test_disable_inside_a_gated_command(bench):
    actor = Actor(bench, [*gated(), "env", "NPUD_DISABLE=1"]).hold()
    assert bench.used() == 0
    actor.end()


def test_a_command_without_contexts_never_waits(bench):
    exclusive = bench.actor("--exclusive").hold()
    bench.run(*gated("--timeout", "0"), "sed", "p", input="")
    pid = bench.status()["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        bench.run(*gated("--timeout", "0"), "sed", "p", input="")
    finally:
        os.kill(pid, signal.SIGCONT)
    exclusive.end()


def test_environment(bench):
    before = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    after = environment(bench, *gated(), *gated(), env=before, on_device=False)
    gate, other = after["LD_PRELOAD"].split(":")
    assert os.path.samefile(gate, GATE) and other == "libm.so.6"
    assert after["ASAN_OPTIONS"] == "detect_leaks=0:verify_asan_link_order=0"
    assert after["NPUD_COMMAND"] != environment(bench, *gated())["NPUD_COMMAND"]


def test_relative_socket_survives_a_change_of_directory(bench):
    actor = bench.actor(env={"NPUD_SOCKET": bench.socket.name}, cwd=bench.dir)
    actor("os.chdir('/'), os.environ.clear()")
    actor.hold()
    bench.assert_charged(1)
    actor.end()


def test_npusim_inside_exec(bench):
    prefix = [*gated(), *bench.prefix, "--"]
    actor = Actor(bench, prefix, on_device=False).hold()
    bench.assert_charged(1)
    actor.end()


@pytest.mark.parametrize("name", ["a b", "a:b", "$LIB"])
def test_awkward_install_path(bench, tmp_path, name):
    npuctl, _ = install(tmp_path / name)
    # The outer one brings a second copy of the gate, which must not stay.
    prefix = [*gated(), npuctl, "exec", "--"]
    actor = Actor(bench, prefix, env={"TMPDIR": str(bench.dir)}).hold()
    bench.assert_charged(1)
    actor.end()
    assert actor.stderr == ""


@pytest.mark.parametrize("damage", ["missing", "garbage", "cut", "other library"])
def test_a_gate_that_cannot_load_stops_the_command(bench, tmp_path, damage):
    npuctl, gate = install(tmp_path)
    if damage == "missing":
        gate.unlink()
    elif damage == "garbage":
        gate.write_bytes(bytes(5000))
    elif damage == "cut":
        os.truncate(gate, 5000)
    else:
        with open("/proc/self/maps") as maps:
            shutil.copyfile(re.search(r"/\S+/libm\.so\.6", maps.read())[0], gate)
    result = finish(bench.start(npuctl, "exec", "--", "echo", "ran"), 2)
    assert "cannot load the gate" in result.stderr and result.stdout == ""


def test_labels(bench):
    bench.await_used(0)
    actors = [bench.actor().hold(), bench.actor("--label", "a\x1b[2J\nb").hold()]
    default, named = (c["owner"]["label"] for c in bench.status()["contexts"])
    assert default.startswith(f"{sys.executable} -S /")
    assert named == r"a\x1b[2J\x0ab"
    for actor in actors:
        actor.end()
