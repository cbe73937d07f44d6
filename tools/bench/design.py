"""Turns a design into the contenders' flags, which contenders/options.h lists."""

import json
import os
import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tools.bench.machine import installed, output
from tools.bench.results import BenchError

ADDERS = 32  # The test designs add_0 to add_31.
_HEX_OR_COMMENT = r"(?:#|//|;)[^\r\n]*|(?:0[xX])?([0-9a-fA-F]+)"


@dataclass(frozen=True)
class Buffer:
    index: int
    size: int
    written: bool


@dataclass(frozen=True)
class Design:
    files: Sequence[str]  # The design, and any instructions.
    kernel: str
    buffers: Sequence[Buffer]
    bindings: Sequence[str]
    addend: int | None = None

    def file_flags(self) -> list[str]:
        flags = [f"--design={self.files[0]}"]
        flags += [f"--instructions={file}" for file in self.files[1:]]
        return flags if self.addend is None else [*flags, f"--adds={self.addend}"]


def command(program: str, designs: Sequence[Design], *flags: str) -> list[str]:
    """The command line of a contender. The designs must differ in files alone."""
    first = designs[0]
    return [
        str(installed(f"libexec/npud/{program}")),
        *(flag for design in designs for flag in design.file_flags()),
        f"--kernel={first.kernel}",
        *(
            f"--{'written' if buffer.written else 'read'}={buffer.index}={buffer.size}"
            for buffer in first.buffers
        ),
        *(f"--bind={binding}" for binding in first.bindings),
        *flags,
    ]


def adders(addends: Iterable[int], folder: Path) -> list[Design]:
    root = installed("share/npud/designs")
    base = inspect([root / "add_0"], "npu2", folder)
    names = [Path(file).name for file in base.files]
    return [
        replace(base, files=[f"{root}/add_{n}/npu2/{name}" for name in names], addend=n)
        for n in addends
    ]


def inspect(
    paths: Sequence[Path],
    generation: str,
    folder: Path,
    kernel: str | None = None,
    sizes: Mapping[int, int] | None = None,
) -> Design:
    """Reads a design as `npuctl run` would. It may leave a file in `folder`."""
    if (paths[0] / generation).is_dir():
        paths = [paths[0] / generation, *paths[1:]]
    words = [str(installed("bin/npuctl")), "inspect", "--json"]
    flags = [f"--kernel={kernel}"] if kernel else []
    found = json.loads(output([*words, *flags, *map(os.path.abspath, paths)]))
    design, stream = found.get("design"), found.get("instructions")
    if not design or (design["form"] == "xclbin" and not stream):
        raise BenchError(
            f"--design takes an xclbin and its instructions, a full ELF, or a folder"
            f" that has either for {generation}"
        )
    files = [design["path"]]
    if stream:
        files.append(_as_binary(stream, folder))
    buffers = _buffers(found["buffers"], sizes or {})
    name = design["selected_kernel"]
    arguments = next(k for k in design["kernels"] if k["name"] == name)["arguments"]
    passed = {buffer.index for buffer in buffers}
    if extra := passed - {argument.get("buffer") for argument in arguments}:
        raise BenchError(f"the kernel has no buffer {min(extra)}")
    return Design(files, name, buffers, [_bind(a, stream, passed) for a in arguments])


def _as_binary(stream: Any, folder: Path) -> str:
    if not stream["hex_text"]:
        return str(stream["path"])
    # npuctl has accepted it, in one of the spellings of common/formats/hex_text.h.
    data = Path(stream["path"]).read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    words = [int(word, 16) for word in re.findall(_HEX_OR_COMMENT, text) if word]
    if 4 * len(words) != stream["bytes"]:
        raise BenchError(f"cannot read {stream['path']}; give binary instructions")
    binary = folder / "insts.bin"
    binary.write_bytes(struct.pack(f"<{len(words)}I", *words))
    return str(binary)


def _buffers(seen: Any, sizes: Mapping[int, int]) -> list[Buffer]:
    needed = {use["index"]: use["bytes"] for use in seen}
    inputs = {use["index"] for use in seen if use["access"] == "read"}
    buffers = []
    for index, size in sorted({**needed, **sizes}.items()):
        if size < (least := max(needed.get(index, 0), 1)):
            raise BenchError(
                f"buffer {index} needs at least {least} bytes;"
                f" give --size {index}=BYTES"
            )
        buffers.append(Buffer(index, size, index not in inputs))
    if not any(buffer.written for buffer in buffers):
        raise BenchError(
            "the instructions show no output to compare; give its --size N=BYTES"
        )
    return buffers


def _bind(argument: Any, stream: Any, passed: set[int]) -> str:
    """What npud passes for it by default; see common/formats/convention.h."""
    role = argument["role"]
    if role == "buffer":
        if argument["buffer"] not in passed:
            return "scalar=0"
        return f"{'buffer' if argument['pointer'] else 'address'}={argument['buffer']}"
    if role == "opcode":
        return "scalar=1" if stream["form"].endswith("sequence") else "scalar=3"
    if stream["form"] == "instruction_elf":
        return "scalar=0"
    return role if role == "instructions" else f"scalar={stream['bytes'] // 4}"
