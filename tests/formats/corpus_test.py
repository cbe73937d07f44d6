"""npuctl inspect against each row of the manifest of published files."""

import re

import pytest

from tests.formats.inspecting import inspect_json, refusal, uses
from tests.harness import CORPUS, manifest, needs_corpus

pytestmark = needs_corpus

ROWS = {f"{row['directory']}/{row['file']}": row for row in manifest()}

REFUSED = {
    "not-npu-no-partition/final.xclbin": "no AIE_PARTITION",
    "streams-npu1/add-one.pdi": "bare PDI",
    "streams-npu2/not-an-npu-elf.elf": "not for an NPU",
}
BLIND_SPOTS = {
    "npu2-broken-unpatched/insts.bin": "never write or never patch",
    "streams-npu2/control-packets.bin": "control packets",
    "streams-npu2/conv-op134.bin": "opcode 134",
}


def check_xclbin(name, row, report):
    design = report["design"]
    assert design["uuid"] == row["xclbin_uuid"]
    assert design["columns"] == int(row["column_width"].split()[0])
    assert design["likely_generation"] in (row["npu_generation"], None)
    assert ",".join(k["name"] for k in design["kernels"]) == row["kernel_names"]
    kernels = [kernel for kernel in design["kernels"] if kernel["npu"]]
    assert design["selected_kernel"] == kernels[0]["name"]
    assert row["kernel_args"] == "; ".join(
        f"{k['name']}({','.join(a['name'] for a in k['arguments'])})" for k in kernels
    )
    roles = {
        "opcode": "opcode",
        **dict.fromkeys(("instr", "instruct"), "instructions"),
        **dict.fromkeys(("ninstr", "nistruct"), "instruction_count"),
    }
    for argument in kernels[0]["arguments"]:
        assert argument["role"] == roles.get(argument["name"], "buffer")


def check_full_elf(name, row, report):
    design = report["design"]
    assert design["uuid"] == row["xclbin_uuid"]
    assert design["columns"] == int(row["column_width"])
    assert ",".join(k["name"] for k in design["kernels"]) == row["kernel_names"]
    assert report["generation"] == row["npu_generation"]
    assert uses(report) == "0:R131072 1:W131072"


def check_stream(name, row, report):
    form, instructions = row["instruction_format"], report["instructions"]
    assert (uses(report) or "none") == row["derived_bytes_per_arg"]
    assert instructions["hex_text"] == ("hex text" in form)
    if columns := re.search(r"(\d+) cols", form):
        assert report["generation"] == row["npu_generation"]
        assert instructions["columns"] == int(columns[1])
    else:
        assert instructions["form"] == "legacy_sequence"
    assert report["complete"] == (name not in BLIND_SPOTS)
    if name in BLIND_SPOTS:
        (warning,) = report["warnings"]
        assert "cannot tell" in warning and BLIND_SPOTS[name] in warning
    # With its xclbin, it passes preflight and raises no further doubt.
    if f"{row['directory']}/final.xclbin" in ROWS:
        together = inspect_json(CORPUS / row["directory"])
        assert together["instructions"] == instructions
        assert together["warnings"] == report["warnings"]


def check_instruction_elf(name, row, report):
    source = re.search(r"(insts\.\w+) of this directory", row["computes"])[1]
    assert uses(report) == ROWS[f"{row['directory']}/{source}"]["derived_bytes_per_arg"]
    assert report["generation"] == row["npu_generation"]
    assert report["complete"]


@pytest.mark.parametrize("name", ROWS)
def test_row(name):
    if name in REFUSED:
        assert REFUSED[name] in refusal(CORPUS / name)
        return
    check = {
        "-": check_xclbin,
        "full ELF": check_full_elf,
        "instruction ELF": check_instruction_elf,
    }.get(ROWS[name]["instruction_format"], check_stream)
    check(name, ROWS[name], inspect_json(CORPUS / name))
