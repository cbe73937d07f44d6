"""Runs the benchmark at a tiny size. It asserts nothing about time."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import DESIGNS, PATIENCE, wait_for
from tools.bench import cli, design, usage
from tools.bench.contender import Contender, Referee
from tools.bench.plan import QUICK, Plan, Suite
from tools.bench.results import BenchError

BENCH = [sys.executable, "tools/bench/bench.py"]
TINY = dataclasses.replace(
    QUICK,
    suites=[Suite(4, 3, 3, 1)],
    warm_turns=1,
    warm_runs=2,
    launches=1,
    loop_laps=1,
    zipf_jobs=3,
    crowd_jobs=1,
    pipeline_turns=1,
    pipeline_runs=768,
    clients=1,
    client_jobs=10,
    runs=100,
    idle_seconds=0.01,
    large_suites=[Suite(2, 6, 4, 1, 2), Suite(2, 22, 1, 1)],
    decode_designs=[2],
    decode_turns=1,
    decode_calls=1,
    beside_suite=Suite(35, 1, 2, 1),
)


def bench(*flags, prefix=()):
    command = [*prefix, *BENCH, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    adders = design.adders(range(design.ADDERS), tmp_path_factory.mktemp("designs"))
    return Plan(TINY, False, adders[1], adders)


@pytest.mark.parametrize("key", cli.ROWS)
def test_every_row_can_be_measured(plan, key):
    _, measure = cli.ROWS[key]
    cases = list(measure(plan))
    assert cases and all(case.checks for case in cases)
    assert all(series.median > 0 for case in cases for series in case.series)
    if key == "1":
        assert (cases[0].checks[0].name, cases[0].checks[0].value) == (
            "failures under npud",
            0,
        )
    if key == "4":
        # One lap misses every time, whatever the policy.
        assert [series.median for series in cases[0].series[:3]] == [22, 22, 22]


@pytest.mark.parametrize("program", ["bench_xrt", "bench_npud"])
def test_a_wrong_answer_cannot_win(plan, program):
    liar = dataclasses.replace(plan.adders[2], addend=1)
    unknown = [dataclasses.replace(d, addend=None) for d in plan.adders[1:3]]
    with plan.machine(create_ms=1) as machine:
        for work in (("time", 1), ("large", 1), ("pipeline", 96), ("decode", 1, 0, 0)):
            with pytest.raises(BenchError, match="exited with 3: wrong output"):
                Contender(machine, design.command(program, [liar])).ask(*work)

        referee = Referee()
        first, second = (
            Contender(machine, design.command(program, [d]), referee=referee)
            for d in unknown
        )
        first.ask("time", 1)
        with pytest.raises(BenchError, match="outputs differ"):
            second.ask("time", 1)


@pytest.mark.parametrize(
    "paths",
    [
        ["full_elf"],
        ["opaque/npu2/final.xclbin", "opaque/npu2/insts.elf"],
        ["opaque/npu2/final.xclbin", "opaque/npu2/insts.txt"],
        ["dpu"],
        ["dpu_1x4"],
        ["legacy"],
    ],
    ids=lambda paths: paths[-1],
)
def test_direct_xrt_and_npud_agree_on_each_form_of_design(plan, paths, tmp_path):
    own = design.inspect([DESIGNS / path for path in paths], "npu2", tmp_path)
    with plan.machine(create_ms=1) as machine:
        direct, client = (
            Contender(machine, design.command(program, [own]))
            for program in ("bench_xrt", "bench_npud")
        )
        untouched = direct.ask("trace").digest
        for work in (("time", 1), ("pipeline", 96)):
            assert direct.ask(*work).digest == client.ask(*work).digest != untouched


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32-le"])
def test_hex_text_is_read_as_npud_reads_it(encoding, tmp_path):
    folder = DESIGNS / "opaque/npu2"
    words = (folder / "insts.txt").read_text().split()
    text = "# café\r\n" + "".join(f"0x{word} ; beef // 1\r\n" for word in words)
    (tmp_path / "insts.txt").write_bytes(text.encode(encoding))
    paths = [folder / "final.xclbin", tmp_path / "insts.txt"]
    binary = Path(design.inspect(paths, "npu2", tmp_path).files[1])
    assert binary.read_bytes() == (folder / "insts.bin").read_bytes()


def test_real_uses_the_device_that_is_there_and_says_what_it_is():
    flags = ["--quick", "--json", "--real", "--rows=5", f"--design={DESIGNS}/copy"]
    result = bench(*flags, prefix=["npusim", "--device", "npu1", "--"])
    assert result.returncode == 0, result.stderr
    data = json.loads(result.stdout)
    assert (data["device"], data["simulated"], data["model"]) == ("npu1", True, {})
    assert [len(row["cases"]) for row in data["rows"]] == [1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rows=2,11"], "not a list of 1 to 10"),
        (["--real"], "--real needs --design"),
        (["--rows=1", "--design=x"], "only rows 2, 3 and 5"),
        (["--design=missing.xclbin"], "missing.xclbin"),
        ([f"--design={DESIGNS}/copy", "--size=0=8"], "needs at least 4096 bytes"),
        (["--render=missing.json"], "missing.json"),
    ],
)
def test_bad_usage(flags, cause):
    result = bench(*flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_a_busy_machine_gets_a_warning(capsys):
    cpu = min(os.sched_getaffinity(0))
    spin = f"import os; os.sched_setaffinity(0, [{cpu}]); print(flush=True)\nwhile 1: 0"
    with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as hog:
        try:
            hog.stdout.readline()
            assert cli.others_work() >= cli.IDLE_CPUS
        finally:
            hog.kill()
    assert "not idle" in capsys.readouterr().err


def test_a_signal_leaves_nothing_behind():
    def contenders():
        found = {}
        for pid in usage.children(process.pid):
            try:
                found[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            except OSError:
                return None
        return (
            any(words[0].endswith("bench_npud") for words in found.values()) and found
        )

    with subprocess.Popen([*BENCH, "--rows=4"], stderr=subprocess.DEVNULL) as process:
        children = wait_for(contenders, "a contender")
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    (socket,) = (words[2] for words in children.values() if "--socket" in words)
    assert not Path(socket).parent.exists()
    assert not [pid for pid in children if os.path.exists(f"/proc/{pid}")]
