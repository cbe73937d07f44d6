"""Writes the project's test designs.

Tests can import this module and call `write` with a Design of their own. XRT's
xclbinutil and aiebu-asm must be on PATH.

Unless this list says otherwise, a design's kernel is MLIR_AIE with five buffers, it
takes 4 columns on npu1 and 8 on npu2, and it copies the 1024 int32 of buffer 0 to
buffer 1, as `copy` does. On the other generation it hangs.

- vector_add: buffer 2 = buffer 0 + buffer 1, 128x128 float32. It also has insts.elf and
  insts.txt, as does `opaque`, which writes a fingerprint.
- full_elf: the same sum as npu2/design.elf, kernel main:sequence.
- full_elf_pair, two_kernels: kernels ADD_ONE and ADD_TWO.
- accumulator: adds buffer 0 to the context's state, and writes the state.
- full_elf_accumulator: main:sequence loads its PDI, main:resume does not, and main:init
  only loads it.
- full_elf_scratchpad: `main` adds 1 to 1,024 words, from the word that its parameter
  `position` names. The fingerprint of `opaque` also depends on `scale`.
- matmul: buffer 2 = buffer 0 x buffer 1, 32x32 int32, row-major.
- add_0 to add_31: adds N. sum_7, sum_15: buffer N is the sum of those before it.
- transpose: reads a 16x64 matrix column by column.
- hang, one_shot: hangs on every run, or on all but a context's first.
- dummy_first: lists a kernel `vadd`, with no PDI, first.
- narrow, wide: 1 column, and 8, which npu1 refuses.
- legacy: a legacy sequence for the kernel `legacy_copy`, which has no opcode.
- dpu, dpu_1x4: those signatures; dpu_1x4 writes buffer 2.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.designs import containers, streams
from tools.designs.containers import Kernel
from tools.designs.streams import Transfer, elementwise

# The usable width of each array, which is what compilers reserve by default.
COLUMNS = {"npu1": 4, "npu2": 8}


@dataclass(frozen=True)
class Design:
    kernels: Sequence[Kernel]
    transfers: Sequence[Transfer] = tuple(elementwise(1, 4096))
    columns: int | None = None
    legacy: bool = False
    with_elf: bool = False  # Adds insts.elf and insts.txt.
    parameters: Sequence[str] = ()  # Each is "NAME TYPE KIND", for params.txt.


_COPY = Kernel("copy")
_TWO_KERNELS = Design([Kernel("add", 1, "ADD_ONE"), Kernel("add", 2, "ADD_TWO")])
_VECTOR_ADD = elementwise(2, 128 * 128 * 4)
_SCRATCHPAD = Design(
    [Kernel("add", 1, "main"), Kernel("opaque", name="opaque")],
    [Transfer(0, 4096, offset_word=0), Transfer(1, 4096, True)],
    parameters=["position i32 addr", "scale bf16 core"],
)

DESIGNS = {
    "vector_add": Design([Kernel("vector_add")], _VECTOR_ADD, with_elf=True),
    "copy": Design([_COPY]),
    "matmul": Design([Kernel("matmul", 32)], elementwise(2, 32 * 32 * 4)),
    "accumulator": Design([Kernel("accumulator")]),
    "hang": Design([Kernel("hang")]),
    "one_shot": Design([Kernel("one_shot")]),
    "opaque": Design([Kernel("opaque")], with_elf=True),
    "transpose": Design(
        [_COPY], [Transfer(0, 4096, transposed_rows=16), Transfer(1, 4096, True)]
    ),
    "sum_7": Design(
        [Kernel("sum", arguments=containers.mlir_aie_arguments(8))],
        elementwise(7, 4096),
    ),
    "sum_15": Design(
        [Kernel("sum", arguments=containers.mlir_aie_arguments(16))],
        elementwise(15, 4096),
    ),
    "two_kernels": _TWO_KERNELS,
    "dummy_first": Design([Kernel(None, 0, "vadd", containers.DUMMY_ARGUMENTS), _COPY]),
    "narrow": Design([_COPY], columns=1),
    "wide": Design([_COPY], columns=8),
    "legacy": Design(
        [Kernel("copy", 0, "legacy_copy", containers.LEGACY_ARGUMENTS)], legacy=True
    ),
    "dpu": Design([Kernel("copy", 0, "DPU", containers.DPU_ARGUMENTS)]),
    "dpu_1x4": Design(
        [Kernel("copy", 0, "DPU_1x4", containers.DPU_1X4_ARGUMENTS)],
        [Transfer(0, 4096), Transfer(2, 4096, True)],
    ),
    **{f"add_{n}": Design([Kernel("add", n)]) for n in range(32)},
}
# With whether each can be resumed.
FULL_ELFS = {
    "full_elf": (Design([Kernel("vector_add", name="main")], _VECTOR_ADD), False),
    "full_elf_pair": (_TWO_KERNELS, False),
    "full_elf_accumulator": (Design([Kernel("accumulator", name="main")]), True),
    "full_elf_scratchpad": (_SCRATCHPAD, True),
}


def write(design: Design, generation: str, folder: Path) -> Path:
    """Writes final.xclbin and insts.bin into `folder`, and returns it."""
    columns = design.columns or COLUMNS[generation]

    def transaction(shifted: bool) -> bytes:
        words = len(design.parameters)
        return streams.transaction(
            generation, design.transfers, columns, None, shifted, words
        )

    stream = (
        streams.legacy_sequence(design.transfers)
        if design.legacy
        else transaction(shifted=True)
    )
    files = {
        "final.xclbin": containers.xclbin(generation, design.kernels, columns),
        "insts.bin": stream,
    }
    if design.with_elf:
        files["insts.elf"] = containers.instruction_elf(transaction(shifted=False))
        files["insts.txt"] = streams.hex_text(stream)
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def write_full_elf(design: Design, folder: Path, resumable: bool = False) -> Path:
    """Writes design.elf, and returns its path.

    Each kernel has the instance `sequence`, which loads its PDI and runs. If
    `resumable`, it also has `resume`, which runs on what is loaded, and `init`,
    which only loads.
    """

    def stream(pdi: int | None) -> bytes:
        return streams.transaction(
            "npu2",
            design.transfers,
            8,
            pdi,
            shifted=False,
            scratchpad_words=len(design.parameters),
        )

    def init(pdi: int) -> bytes:
        return streams.transaction("npu2", [], 8, pdi)

    kernels = {
        kernel: {"sequence": stream(pdi)}
        | ({"resume": stream(None), "init": init(pdi)} if resumable else {})
        for pdi, kernel in enumerate(design.kernels, 1)
    }
    buffers = 1 + max(transfer.buffer for transfer in design.transfers)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "design.elf"
    path.write_bytes(containers.full_elf(kernels, buffers))
    if design.parameters:
        lines = [p.replace(" ", f" {n} ", 1) for n, p in enumerate(design.parameters)]
        (folder / "params.txt").write_text("\n".join([str(len(lines)), *lines, ""]))
    return path


def main(root: Path) -> None:
    for name, design in DESIGNS.items():
        for generation in COLUMNS:
            write(design, generation, root / name / generation)
    for name, (design, resumable) in FULL_ELFS.items():
        write_full_elf(design, root / name / "npu2", resumable)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
