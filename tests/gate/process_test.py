"""The ledger follows the device, whatever a program does to its process."""

import errno
import os
import signal
import subprocess

import pytest

from tests.gate.bench import GATE, PROGRAMS, Actor, Bench, gated
from tests.harness import finish, wait_for

SYS_CLOSE = 3


@pytest.fixture(scope="module")
def shared_bench():
    with Bench(contexts=6) as bench:
        yield bench


@pytest.fixture
def bench(shared_bench):
    """Ends the test's programs, and checks that nothing is left or went wrong."""
    with shared_bench.scope():
        yield shared_bench
    shared_bench.assert_charged(0)
    shared_bench.assert_orderly()


def test_destroy(bench):
    actor = bench.actor()
    first = actor("create()")
    actor.hold(2)
    bench.assert_charged(3)
    (context, *_) = bench.status()["contexts"]
    assert (context["kind"], context["holder_pid"]) == ("gated", actor("os.getpid()"))
    actor(f"destroy({first})")
    bench.assert_charged(2)


@pytest.mark.parametrize(
    "closing",
    [
        "os.close(device)",
        "libc.close_range(3, 1000, 0)",
        "libc.closefrom(3)",
        "os.dup2(0, device)",
        "os.dup2(0, device, inheritable=False)",
    ],
)
def test_closing_the_device(bench, closing):
    actor = bench.actor().hold(2)
    actor(closing)
    bench.assert_charged(0)


@pytest.mark.parametrize(
    "harmless",
    [
        "libc.close_range(3, 1000, 4)",  # CLOSE_RANGE_CLOEXEC
        "libc.close_range(device, device, 1 << 20)",
        "libc.dup2(999, device)",
        "libc.dup2(device, device)",
        "libc.dup3(device, device, 0)",
        "os.close(os.dup(device))",
        "os.close(os.dup2(0, device + 64))",
        "os.close(os.open('/dev/accel/accel0', os.O_RDWR))",
        "os.system('true')",
        "os.waitpid(os.fork() or os._exit(libc.close(device)), 0)",
        f"[libc.syscall({SYS_CLOSE}, n) for n in range(3, 999) if n != device]",
    ],
)
def test_calls_that_end_nothing(bench, harmless):
    actor = bench.actor()
    handle = actor("create()")
    actor(harmless)
    bench.assert_charged(1)
    actor(f"destroy({handle})")
    bench.assert_charged(0)


def test_contexts_last_until_the_last_copy_of_the_descriptor(bench):
    actor = bench.actor().hold()
    handle = actor("create()")
    copy = actor("fcntl.fcntl(device, fcntl.F_DUPFD, 100)")
    actor(f"destroy({handle}, {copy}), os.close(device)")
    bench.assert_charged(1)
    actor(f"os.close({copy})")
    bench.assert_charged(0)


def test_two_opens_are_apart(bench):
    actor = bench.actor().hold(2)
    first = actor("device")
    actor("create(fd=open_device())")
    actor(f"os.close({first})")
    bench.assert_charged(1)


def test_a_close_past_libc_is_noticed_at_the_next_creation(bench):
    actor = bench.actor().hold(2)
    actor(f"libc.syscall({SYS_CLOSE}, device), os.open('/dev/null', 0)")
    actor("create(fd=open_device())")
    bench.assert_charged(1)


def test_exec_keeps_an_inherited_device_charged_until_it_is_closed(bench):
    actor = bench.actor().hold()
    fd, handle = actor("device, create()")
    assert [actor("restart()"), actor("restart()")] == ["restarted"] * 2
    bench.assert_charged(2)
    assert not actor("'NPUD_GATE_HOLDS' in os.environ")
    actor(f"destroy({handle}, {fd})")
    bench.assert_charged(1)
    actor(f"os.close({fd})")
    bench.assert_charged(0)


@pytest.mark.parametrize(
    "call",
    [
        "libc.execl(b'/bin/cat', b'cat', b'-u', None)",
        "libc.execlp(b'cat', b'cat', b'-u', None)",
        "libc.execle(b'/bin/cat', b'cat', None, (ctypes.c_char_p * 1)())",
        "libc.execvp(b'cat', (ctypes.c_char_p * 2)(b'cat'))",
        "os.execve('/bin/cat', ['cat'], {})",
        "os.execve(os.open('/bin/cat', 0), ['cat'], {})",
    ],
)
def test_exec_frees_a_close_on_exec_device(bench, call):
    actor = bench.actor()
    actor("create(fd=open_device(inheritable=False))")
    failed = actor("libc.execl(b'/none', b'none', None), ctypes.get_errno()")
    assert failed == [-1, errno.ENOENT]
    bench.assert_charged(1)
    actor.send(call)
    bench.assert_charged(0)
    assert actor('"echoed"') == "echoed"


def test_a_forked_child_holds_its_own(bench):
    actor = bench.actor().hold()
    child = actor(
        "os.fork() or (os.close(device), create(fd=open_device()), signal.pause())"
    )
    bench.assert_charged(2)
    os.kill(actor("os.getpid()"), signal.SIGKILL)
    bench.assert_charged(1)
    assert bench.status()["contexts"][0]["holder_pid"] == child


@pytest.mark.parametrize("scenario", ["spawn", "cancel", "storm"])
def test_native_scenarios(bench, scenario):
    program = bench.start(*gated(), PROGRAMS / "raw_ioctl", scenario)
    assert program.stdout.readline() == "ready\n", finish(program)
    bench.assert_charged(1)
    finish(program)


@pytest.mark.parametrize(
    "prefix",
    [[], ["env", "ASAN_OPTIONS=detect_leaks=1"]],
    ids=["inherited options", "own options"],
)
def test_address_sanitizer(bench, prefix):
    program = bench.start(*gated(), *prefix, PROGRAMS / "raw_ioctl_asan", "cancel")
    assert program.stdout.readline() == "ready\n", finish(program)
    bench.assert_charged(1)
    assert finish(program).stderr == ""


def test_many_threads_wait_at_once(bench):
    holder, actor = bench.actor("--exclusive").hold(), bench.actor()
    actor("open_device()")
    body = "lambda: done.append(destroy(create()))"
    actor(f"(done := []), [threading.Thread(target={body}).start() for _ in range(80)]")
    bench.await_queue(1)
    holder.end()
    wait_for(lambda: actor("threading.active_count()") == 1, "the threads")
    assert actor("len(done)") == 80, actor.stderr


def test_closing_and_reusing_the_gates_descriptor_during_a_wait(bench):
    holder, actor = bench.actor("--exclusive").hold(), bench.actor()
    actor("open_device(), (done := [])")
    actor("threading.Thread(target=lambda: done.append(create())).start()")
    bench.await_queue(1)
    actor("libc.closefrom(device + 1), (pipe := os.pipe())")
    holder.end()
    assert wait_for(lambda: actor("done"), "the context")[0] > 0
    bench.assert_charged(1)
    assert actor("os.write(pipe[1], b'x'), os.read(pipe[0], 999)") == [1, "b'x'"]


def test_signals_during_a_wait(bench):
    holder, actor = bench.actor("--exclusive").hold(), bench.actor()
    pid = actor("os.getpid()")
    actor("signal.signal(signal.SIGINT, signal.default_int_handler)")
    actor("signal.signal(signal.SIGALRM, lambda *_: None)")
    actor("signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)")
    actor.send("create()")
    bench.await_queue(1)
    assert not actor.answered(0.3)
    os.kill(pid, signal.SIGINT)
    assert actor.result() == "KeyboardInterrupt"
    bench.await_queue(0)
    actor.send("create()")
    bench.await_queue(1)
    holder.end()
    assert actor.result() > 0


def test_a_waiter_that_dies_leaves_the_queue(bench):
    bench.actor("--exclusive").hold()
    actor = bench.actor()
    pid = actor("os.getpid()")
    actor.send("create()")
    bench.await_queue(1)
    os.kill(pid, signal.SIGTERM)
    bench.await_queue(0)


def test_no_free_descriptor(bench):
    actor = bench.actor()
    actor("(resource := __import__('resource')), open_device()")
    actor("resource.setrlimit(resource.RLIMIT_NOFILE, (device + 1, device + 1))")
    assert actor("create()") == -errno.EMFILE
    assert "ulimit -n" in actor.stderr


def test_the_same_request_number_on_another_device_is_left_alone(bench):
    bench.actor("--exclusive").hold()
    actor = bench.actor("--timeout", "0")
    assert actor("create(fd=os.open('/dev/null', 0))") == -errno.ENOTTY


def test_a_container_with_its_own_pids_and_only_the_gate(bench):
    unshare = ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this host forbids user namespaces")
    preload = ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', GATE]
    actors = [Actor(bench, unshare + preload).hold() for _ in range(2)]
    assert [actor("os.getpid()") for actor in actors] == [1, 1]
    bench.assert_charged(2)
    actors[0].end()
    bench.assert_charged(1)
