"""`npuctl run` on generated jobs that have the quirks of published ones."""

from pathlib import Path

import numpy as np
import pytest

from tests.harness import DESIGNS, Machine
from tools.designs import containers, streams
from tools.designs.containers import Kernel
from tools.designs.streams import Transfer

WORDS = np.arange(1024, dtype=np.int32)
FIFTH_TO_SIXTH = [Transfer(5, 4096), Transfer(6, 4096, writes=True)]
SEVEN_BUFFERS = Kernel("copy", 0, "main", tuple(containers.mlir_aie_arguments(7)))


@pytest.fixture(scope="module")
def machine():
    with Machine(create_ms=1, open_ms=0, watchdog_ms=0) as machine:
        yield machine.start_npud()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WORDS.tofile("in")


@pytest.fixture
def run(machine):
    return lambda words, expect=0: machine.npuctl("run", *words.split(), expect=expect)


def write_xclbin(*kernels):
    Path("xclbin").write_bytes(containers.xclbin("npu2", kernels, 8))


@pytest.mark.parametrize("flag", ["", "--no-preflight"])
def test_an_argument_without_a_bank_stops_only_a_job_that_binds_it(run, flag):
    arguments = [*containers.mlir_aie_arguments(2), ("host", "char *", None)]
    write_xclbin(Kernel("copy", arguments=arguments))
    job = f"xclbin {DESIGNS}/copy/npu2/insts.bin --in 0=in --expect 1=in {flag}"
    run(job)
    error = run(f"{job} --in 2=in", expect=2).stderr
    assert "buffer 2 ('host')" in error and "no memory bank" in error


def test_a_bare_sequence_is_checked_and_run(run):
    write_xclbin(SEVEN_BUFFERS)
    Path("bare").write_bytes(streams.dpu_sequence(FIFTH_TO_SIXTH))
    job = "xclbin bare --in 5=in --out 6=out"
    assert "--dpu-sequence" in run(job, expect=2).stderr
    assert "4096" in run(f"{job} --dpu-sequence --size 6=64", expect=2).stderr
    run(f"{job} --dpu-sequence")
    assert Path("out").read_bytes() == WORDS.tobytes()
    run(". --dpu-sequence --in 5=in --expect 6=in")


def test_an_instruction_elf_gets_the_kernel_that_suits_it(run):
    overlay = Kernel("opaque", 0, "DPU_PDI_0", containers.DPU_1X4_ARGUMENTS)
    write_xclbin(overlay, Kernel("copy", 0, "DPU_ELF"))
    stream = (DESIGNS / "copy/npu2/insts.bin").read_bytes()
    Path("code").write_bytes(containers.instruction_elf(stream))
    assert "warning" not in run("xclbin code --in 0=in --expect 1=in").stderr


@pytest.mark.parametrize("form", ["raw", "instruction_elf", "full_elf"])
def test_preflight_and_the_device_agree_on_the_shift(run, form):
    def job(shifted):
        pdi = 1 if form == "full_elf" else None
        stream = streams.transaction("npu2", FIFTH_TO_SIXTH, 8, pdi, shifted)
        if form == "full_elf":
            stream = containers.full_elf({SEVEN_BUFFERS: {"sequence": stream}}, 7)
        elif form == "instruction_elf":
            stream = containers.instruction_elf(stream)
        Path("code").write_bytes(stream)
        design = "" if form == "full_elf" else "xclbin"
        return f"{design} code --in 5=in --expect 6=in --size 6=4096"

    write_xclbin(SEVEN_BUFFERS)
    assert "warning" not in run(job(shifted=form == "raw")).stderr
    wrong = job(shifted=form != "raw")
    assert "shift of 0x80000000" in run(wrong, expect=2).stderr
    run(f"{wrong} --no-preflight", expect=1)


def test_npu1_can_be_told_to_run_a_stream_that_states_npu2():
    job = [DESIGNS / "copy/npu1/final.xclbin", DESIGNS / "copy/npu2/insts.bin"]
    job += ["--in", "0=in", "--expect", "1=in"]
    with Machine("npu1") as machine:
        machine.start_npud()
        assert "--no-preflight" in machine.npuctl("run", *job, expect=2).stderr
        machine.npuctl("run", *job, "--no-preflight")
