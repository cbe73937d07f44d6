"""npusim's command line, and the files that it shows."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import ROOT, Machine, finish, wait_for
from tests.npusim.rig import Rig, is_root

DEVICE = "/sys/bus/pci/devices/0000:c5:00.1"
REAL_DEVICE = "/sys/devices/pci0000:c5/0000:c5:00.1"


def npusim(*words, **options):
    words = ["npusim", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    "command, code",
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
        (["sh", "-c", "kill -KILL $$"], -signal.SIGKILL),
        (["no-such-program"], 127),
        (["/dev/null"], 126),
    ],
)
def test_exits_as_the_command_does_and_leaves_only_the_report(tmp_path, command, code):
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    result = npusim("--report", tmp_path / "report", "--", *command, env=env)
    assert result.returncode == code
    assert os.listdir(tmp_path) == ["report"]
    assert json.loads((tmp_path / "report").read_text())["runs"] == 0


@pytest.mark.parametrize(
    "words, message",
    [
        ("--device npu3 -- true", "npu1 or npu2, not 'npu3'"),
        ("--driver new -- true", "out-of-tree, not 'new'"),
        ("--set colour=1 -- true", "no key 'colour'"),
        ("--set contexts -- true", "KEY=VALUE"),
        ("--set contexts=65 -- true", "from 0 to 64"),
        ("--set contexts=1.5 -- true", "a whole number"),
        ("--set open_ms=nan -- true", "a number"),
        ("--set pci_id=17f0 -- true", "DEVICE:REVISION"),
        ("--report /no/such/file -- echo ran", "cannot write the report"),
        ("--state /dev/null/x -- true", "cannot create"),
        ("true", "after `--`"),
        ("--", "name a command"),
    ],
)
def test_refuses_bad_usage(words, message):
    result = npusim(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_passes_signals_on_and_takes_the_command_down_with_it():
    script = "trap 'echo caught' USR1; echo $$; while :; do sleep 0.02; done"
    with Machine() as machine:
        words = ["npusim", "--", "sh", "-c", script]
        process = machine.start(
            *words, on_device=False, env={"TMPDIR": str(machine.dir)}
        )
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "caught\n"
        process.kill()
        finish(process, -signal.SIGKILL)  # Reads until the command closes its pipe.


def test_becomes_the_command_when_it_has_nothing_left_to_do():
    with Machine() as machine:
        process = machine.start("sh", "-c", "echo $$")
        assert int(finish(process).stdout) == process.pid


def test_appends_to_the_environment_once():
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a sanitized npusim does not start behind another preload")
    env = {**os.environ, "LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "a=1"}
    words = ["--", "npusim", "--", "printenv", "LD_PRELOAD", "ASAN_OPTIONS"]
    preload, options = npusim(*words, env=env).stdout.split()
    assert [Path(p).name for p in preload.split(":")] == ["libm.so.6", "libnpusim.so"]
    assert options == "a=1:verify_asan_link_order=0"


def test_racing_launches_share_one_device():
    with Machine() as machine:
        racers = [machine.start("cat", "/dev/accel/accel0") for _ in range(12)]
        for racer in racers:
            finish(racer)
        assert machine.report()["opens"] == 12
        assert os.listdir(machine.dir / "npu") == ["machine"]


def test_refuses_to_change_what_a_device_is(tmp_path):
    assert npusim("--state", tmp_path, "--device", "npu1").returncode == 0
    vbnv = npusim("--state", tmp_path, "--", "cat", f"{DEVICE}/vbnv")
    assert vbnv.stdout == "RyzenAI-npu1\n"
    assert "--device npu1" in npusim("--state", tmp_path, "--device", "npu2").stderr
    os.truncate(tmp_path / "machine/state", 100)
    assert "remove it" in npusim("--state", tmp_path, "--", "true").stderr


@pytest.mark.skipif(not is_root(), reason="needs to change user")
def test_another_user_joins_from_a_path_with_a_space():
    mask = os.umask(0o077)
    with Rig() as rig:
        os.umask(mask)
        rig.dir.chmod(0o755)
        for file in ("bin/npusim", "lib/npud/libnpusim.so"):
            (rig.dir / "a b" / file).parent.mkdir(parents=True)
            shutil.copy(ROOT / file, rig.dir / "a b" / file)
        words = ["setpriv", "--reuid=12345", rig.dir / "a b/bin/npusim"]
        words += [*rig.prefix[1:], "--set", "open_ms=1", "--", "cat"]
        rig.run(*words, "/dev/accel/accel0", on_device=False)
        assert rig.report()["opens"] == 1


def test_ordinary_tools_see_the_device():
    script = f"""
        ls /sys/bus/pci/drivers/amdxdna /sys/class/accel/accel0/device/accel | xargs
        cd {DEVICE} && cat vendor device revision npusim | xargs
        realpath {DEVICE}
        stat -c '%F %Hr %Lr' //dev/./accel/accel0
        ls -l /dev/accel | grep -c '^crw-rw-rw-'
    """
    result = npusim("--set", "pci_id=17f1:0a", "--", "sh", "-ec", script)
    assert result.stderr == ""
    assert result.stdout.splitlines() == [
        "/sys/bus/pci/drivers/amdxdna: 0000:c5:00.1 module"
        " /sys/class/accel/accel0/device/accel: accel0",
        "0x1022 0x17f1 0x0a 1",
        REAL_DEVICE,
        "character special file 261 0",
        "1",
    ]


def test_every_entry_point_is_redirected():
    with Rig() as rig:
        p = rig.puppet("c = ctypes.CDLL(None); out = ctypes.create_string_buffer(4096)")
        path = f"b'{DEVICE}/vendor'"
        for suffix in ("", "64"):
            for call in (
                f"open{suffix}({path}, 0)",
                f"__open{suffix}_2({path}, 0)",
                f"openat{suffix}(-100, {path}, 0)",
                f"__openat{suffix}_2(-100, {path}, 0)",
                f"stat{suffix}({path}, out)",
                f"lstat{suffix}({path}, out)",
                f"fstatat{suffix}(-100, {path}, out, 0)",
                f"__xstat{suffix}(1, {path}, out)",
                f"scandir{suffix}(b'{DEVICE}', out, None, None)",
            ):
                assert p(f"c.{call}") >= 0, call
            assert p(f"c.fopen{suffix}({path}, b'r')") != 0
        assert p(f"c.__readlink_chk(b'{DEVICE}', out, 5, 9)") == 5
        for call in ("realpath(%s, None)", "__realpath_chk(%s, out, 4096)"):
            p.do(f"c.{call.split('(')[0]}.restype = ctypes.c_char_p")
            assert p(f"c.{call % path}.decode()") == f"{REAL_DEVICE}/vendor"
        assert p(f"os.path.realpath('{DEVICE}', strict=True)") == REAL_DEVICE
        assert p(f"os.access({path}, os.R_OK)")
        p.do("c.fopen.restype = ctypes.c_void_p")
        p.do("stream = ctypes.c_void_p(c.fopen(NODE.encode(), b'r+'))")
        assert p("Device(c.fileno(stream)).usage()") == [0, 16]


def test_a_descriptor_looks_like_the_real_node():
    with Rig() as rig:
        p = rig.puppet()
        assert p("os.readlink(f'/proc/self/fd/{d.fd}')") == "/dev/accel/accel0"
        for file in ("d.fd", "NODE", "f'/proc/self/fd/{d.fd}'"):
            found = p(f"s = os.stat({file}); s.st_mode, s.st_rdev")
            assert found == [0o20666, os.makedev(261, 0)]
        assert p("Device(os.open('/dev/null', 0))") == "ENOTTY"


def test_each_device_has_its_own_folder_to_lock():
    lock = f"f = os.open('{DEVICE}', 0); fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with Rig() as one, Rig() as other:
        owner = one.puppet(lock)
        other.puppet(lock)
        rival = one.puppet()
        assert rival(lock) == "EAGAIN"
        owner.kill()
        wait_for(lambda: rival(lock) is None, "the lock")


def test_xrt_smi_shows_the_device_and_its_contexts():
    with Rig("npu1") as rig:
        holder = rig.puppet().do("d.load('copy', columns=2).run(a, b)")
        assert "RyzenAI-npu1" in rig.run("xrt-smi", "examine").stdout
        path = rig.dir / "smi.json"
        rig.run("xrt-smi", "examine", "-r", "aie-partitions", "-f", "json", "-o", path)
        report = json.loads(path.read_text())["devices"][0]["aie_partitions"]
        (partition,) = report["partitions"]
        (context,) = partition["hw_contexts"]
        assert (partition["start_col"], partition["num_cols"]) == ("1", "2")
        assert int(context["pid"]) == holder.process.pid
        assert context["command_completions"] == "1"


def test_a_machine_without_a_device():
    result = npusim("--set", "pci_id=none", "--", "xrt-smi", "examine")
    assert "0 devices found" in result.stdout


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_profile_comes_before_set(tmp_path, start, end):
    profile = tmp_path / "profile"
    profile.write_text(start + end.join(["# made up", "", " contexts = 9 # nine"]))
    flags = ["--driver", "oot", "--profile", profile]
    show = ["--", "cat", "/sys/module/amdxdna/parameters/context_limit"]
    assert int(npusim(*flags, *show).stdout) == 9
    assert int(npusim("--set", "contexts=7", *flags, *show).stdout) == 7
    for bad in ("contexts=many", "contexts", "colour=1"):
        profile.write_text(f"open_ms=1{end}{bad}{end}")
        result = npusim(*flags, *show)
        assert result.returncode == 2 and f"{profile}:2: " in result.stderr
