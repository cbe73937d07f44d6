"""Published designs give the same bytes through npud as on XRT directly."""

import random
import re
from pathlib import Path

import pytest

from tests.harness import CORPUS, DESIGNS, Machine, manifest, needs_corpus

pytestmark = needs_corpus

XRT_RUN = Path("tests/programs/xrt_run").absolute()
ROWS = manifest()
GENERATIONS = {row["directory"]: row["npu_generation"] for row in ROWS}
STREAMS = [row for row in ROWS if re.search(r"\d:[RW]", row["derived_bytes_per_arg"])]
XCLBINS = {row["directory"] for row in ROWS if row["file"] == "final.xclbin"}
PAIRED = {row["directory"]: row for row in STREAMS if row["directory"] in XCLBINS}
PAIRS = [
    (row["directory"], row["file"])
    for row in ROWS
    if row["directory"] in PAIRED and row["file"] != "final.xclbin"
]
ALONE = sorted(XCLBINS - {*PAIRED, "npu2-broken-unpatched", "not-npu-no-partition"})


@pytest.fixture(scope="module")
def machines():
    quick = {"create_ms": 0, "open_ms": 0, "coherent": 0}
    with Machine("npu1", **quick) as npu1, Machine("npu2", **quick) as npu2:
        yield {"npu1": npu1.start_npud(), "npu2": npu2.start_npud()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for file in tmp_path.iterdir():
        file.unlink()


def uses(text):
    """Parses "0:R64 2:W128" into (index, access, bytes)."""
    found = re.findall(r"(\d+):([RW]+)(\d+)", text)
    return [(int(index), access, int(size)) for index, access, size in found]


def compare(machine, files, buffers):
    """Runs both ways on random inputs. npuctl is told no output's size."""
    through_npud, direct, written = [], [], []
    for index, access, size in buffers:
        if "R" in access:
            Path(f"in{index}").write_bytes(random.Random(index).randbytes(size))
            through_npud += ["--in", f"{index}=in{index}"]
            direct += ["--in", f"{index}=in{index}"]
        if "W" in access:
            through_npud += ["--out", f"{index}=npud{index}"]
            direct += ["--out", f"{index}=xrt{index}", "--size", f"{index}={size}"]
            written.append(index)
    machine.npuctl("run", *files, *through_npud)
    machine.run(XRT_RUN, *files, *direct)
    assert written
    for index in written:
        wanted = Path(f"xrt{index}").read_bytes()
        same = Path(f"npud{index}").read_bytes() == wanted
        assert same and any(wanted), f"buffer {index}"
    assert machine.report()["stray_accesses"] == 0


def refuse_each_short_buffer(machine, files, buffers):
    for short, _, needed in buffers:
        sizes = [f"--size={n}={size - 4 * (n == short)}" for n, _, size in buffers]
        error = machine.npuctl("run", *files, *sizes, expect=2).stderr
        assert f"buffer {short}" in error
        assert str(needed) in error and str(needed - 4) in error


@pytest.mark.parametrize(("name", "stream"), PAIRS)
def test_design_with_its_stream(machines, name, stream):
    machine = machines[GENERATIONS[name]]
    files = [CORPUS / name / "final.xclbin", CORPUS / name / stream]
    buffers = uses(PAIRED[name]["derived_bytes_per_arg"])
    compare(machine, files, buffers)
    refuse_each_short_buffer(machine, files, buffers)


@pytest.mark.parametrize("name", ALONE)
def test_design_with_a_stream_of_ours(machines, name):
    generation = GENERATIONS[name]
    files = [
        CORPUS / name / "final.xclbin",
        DESIGNS / "copy" / generation / "insts.bin",
    ]
    compare(machines[generation], files, uses("0:R4096 1:W4096"))


def test_full_elf(machines):
    files = [CORPUS / "npu2-full-elf-square/design.elf", "--kernel=main:square_kernel"]
    buffers = uses("0:R131072 1:W131072")
    compare(machines["npu2"], files, buffers)
    refuse_each_short_buffer(machines["npu2"], files, buffers)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            "not-npu-no-partition/final.xclbin npu2-ternary-m32/insts.txt",
            "AIE_PARTITION",
        ),
        ("npu2-ternary-m32/final.xclbin streams-npu2/not-an-npu-elf.elf", "OS ABI"),
        ("npu2-ternary-m32/final.xclbin streams-npu1/add-one.pdi", "PDI"),
        ("npu2-ternary-m32/insts.txt npu2-ternary-m32/final.xclbin", "swap"),
        ("npu1-add-bf16", "built for npu1"),
        ("npu2-gemm-bf16-256x256x256", "insts.bin"),
    ],
)
def test_unsound_files_are_refused(machines, files, message):
    paths = [CORPUS / file for file in files.split()]
    assert message in machines["npu2"].npuctl("run", *paths, expect=2).stderr


def test_an_unpatched_stream_runs_with_a_warning(machines):
    design = CORPUS / "npu2-broken-unpatched"
    error = machines["npu2"].npuctl("run", design, "--size=0=4096").stderr
    assert "warning" in error and "patch" in error
