"""npuctl inspect, on the project's own files."""

import json
import os
import shutil
import subprocess

import pytest

from tests.formats.inspecting import inspect, inspect_json, refusal, uses
from tests.harness import DESIGNS

SAMPLE_BUFFERS = [
    {"index": 0, "access": "read", "bytes": 64},
    {"index": 2, "access": "write", "bytes": 128},
]


@pytest.fixture
def samples(tmp_path):
    subprocess.run(["tests/formats/write_samples", tmp_path], check=True)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "generation"),
    [
        ("transaction.bin", "npu2"),
        ("utf16.txt", "npu2"),
        ("instructions.elf", "npu2"),
        ("full.elf", "npu2"),
        ("legacy.bin", None),
    ],
)
def test_every_form_gives_generation_and_buffers(samples, name, generation):
    report = inspect_json(samples / name)
    assert report["generation"] == generation
    assert report["buffers"] == SAMPLE_BUFFERS
    assert report["complete"]


def test_a_bare_sequence_needs_its_flag(samples):
    assert "--dpu-sequence" in refusal(samples / "dpu.bin")
    report = inspect_json(samples / "dpu.bin", "--dpu-sequence")
    assert report["buffers"] == SAMPLE_BUFFERS


def test_a_design_shows_kernels_signatures_and_width(samples):
    pair = samples / "kernels.xclbin", samples / "transaction.bin"
    design = inspect_json(*pair, "--kernel", "MLIR_AIE:right")["design"]
    assert design["columns"] == 4
    assert design["selected_kernel"] == "MLIR_AIE:{right}"
    assert [kernel["npu"] for kernel in design["kernels"]] == [False, True, True]
    assert design["kernels"][1]["arguments"][3] == {
        "index": 3,
        "name": "bo0",
        "pointer": True,
        "role": "buffer",
        "buffer": 0,
    }
    text = " ".join(inspect(*pair).stdout.split())
    assert "MLIR_AIE:left(opcode, instr, ninstr, bo0," in text
    assert "2 bo2 write 128" in text
    assert "warning: the instructions were built for 1 column" in text
    assert "'MLIR_AIE:left'" in refusal(*pair, "--kernel", "other")


def test_an_argument_without_a_bank_is_marked(samples):
    xclbin = samples / "unbanked.xclbin"
    assert "[no memory bank]" in inspect(xclbin).stdout
    kernels = inspect_json(xclbin)["design"]["kernels"]
    marked = [a["index"] for k in kernels for a in k["arguments"] if "lacks_bank" in a]
    assert marked == [3]


def test_each_of_the_projects_designs_is_sound():
    folders = list(DESIGNS.glob("*/npu[12]"))
    assert folders
    for folder in folders:
        report = inspect_json(folder)
        assert report["generation"] in (folder.name, None)
        assert report["complete"] or report["scratchpad_bytes"], folder
        assert "W" in uses(report)


def test_a_folder_with_both_generations_shows_both():
    folder = DESIGNS / "add_1"
    assert inspect_json(folder) == {
        name: inspect_json(folder / name) for name in ("npu1", "npu2")
    }


def test_bad_input_names_the_file_and_the_cause(samples):
    xclbin, stream = samples / "kernels.xclbin", samples / "transaction.bin"
    assert "swapped" in refusal(stream, xclbin)
    assert str(samples / "absent") in refusal(xclbin, samples / "absent")
    assert "more than one design" in refusal(samples)
    for path in (xclbin, stream, samples / "instructions.elf"):
        os.truncate(path, 100)
        message = refusal(path)
        assert path.name in message and "truncated" in message


def test_reads_a_pipe(samples):
    stream = (samples / "transaction.txt").read_text()
    result = inspect("/dev/stdin", "--json", input=stream)
    assert json.loads(result.stdout)["buffers"] == SAMPLE_BUFFERS


def test_names_stay_text(samples):
    path = samples / os.fsdecode(b"a\x1b[2J\n\xff")
    shutil.copy(samples / "transaction.bin", path)
    assert "a\\x1b[2J\\x0a\\xff" in inspect(path).stdout
    assert inspect_json(path)["instructions"]["path"].endswith("a\x1b[2J\n\ufffd")


def test_a_scratchpad_is_shown_with_the_names_beside_it(tmp_path):
    folder = DESIGNS / "full_elf_scratchpad/npu2"
    text = inspect(folder).stdout
    assert "scratchpad    8 bytes" in text and "word 1      scale (bf16, core)" in text
    report = inspect_json(shutil.copy(folder / "design.elf", tmp_path))
    assert report["scratchpad_bytes"] == 8 and report["parameters"] == []
    (tmp_path / "params.txt").write_text("2\nposition 0 i32 addr\n")
    assert "ends 1 line early" in inspect_json(tmp_path)["warnings"][-1]
    assert inspect_json(DESIGNS / "full_elf")["scratchpad_bytes"] == 0
