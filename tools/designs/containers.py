"""Packs designs into xclbins and ELF files with XRT's own tools.

A PDI here holds no array configuration. It names a host function for npusim, so
these designs do not run on a physical NPU.
"""

import hashlib
import json
import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# An argument's name, C type and memory bank. A scalar has no bank, and a
# pointer may have none.
Argument = tuple[str, str, str | None]

_OPCODE: Argument = ("opcode", "uint64_t", None)
_UUID_OFFSET = 416
_TIMESTAMP_OFFSET = 312
_UNIQUE_ID_OFFSET = 296


def _buffers(*names: str) -> list[Argument]:
    return [(name, "void*", "HOST") for name in names]


def mlir_aie_arguments(buffers: int = 5) -> list[Argument]:
    return [
        _OPCODE,
        ("instr", "char *", "SRAM"),
        ("ninstr", "uint32_t", None),
        *_buffers(*(f"bo{i}" for i in range(buffers))),
    ]


_INSTRUCTIONS: list[Argument] = [
    ("instruct", "char *", "SRAM"),
    ("nistruct", "uint32_t", None),
]
DPU_ARGUMENTS: list[Argument] = [
    _OPCODE,
    *_INSTRUCTIONS,
    *((f"argv{i}", "uint64_t", None) for i in range(5)),
]
DPU_1X4_ARGUMENTS: list[Argument] = [
    _OPCODE,
    *_buffers("ifm", "param", "ofm", "inter"),
    *_INSTRUCTIONS,
    *_buffers("mc"),
]
LEGACY_ARGUMENTS: list[Argument] = [
    ("instr", "char *", "SRAM"),
    ("ninstr", "uint64_t", None),
    *_buffers("in", "tmp", "out"),
]
DUMMY_ARGUMENTS: list[Argument] = [
    *_buffers("in1", "in2", "out_r"),
    ("size", "uint32_t", None),
]


@dataclass(frozen=True)
class Kernel:
    """`function` is one that npusim knows; any other name gives a fingerprint.

    A kernel whose function is None has no PDI, and so is not an NPU kernel.
    """

    function: str | None
    parameter: int = 0
    name: str = "MLIR_AIE"
    arguments: Sequence[Argument] = tuple(mlir_aie_arguments())

    def pdi(self, generation: str) -> bytes:
        text = f"npusim {generation} {self.function} {self.parameter}\n"
        return text.encode().ljust(64, b"\0")

    def describe(self, kernel_id: int) -> dict[str, object]:
        arguments, offset = [], 0
        for name, c_type, bank in self.arguments:
            argument = {"name": name, "type": c_type, "offset": hex(offset)}
            argument["address-qualifier"] = "GLOBAL" if "*" in c_type else "SCALAR"
            arguments.append(argument | ({"memory-connection": bank} if bank else {}))
            offset += 4 if c_type == "uint32_t" else 8
        description: dict[str, object] = {
            "name": self.name,
            "arguments": arguments,
            "instances": [{"name": self.name.replace("_", "")}],
        }
        if self.function is not None:
            description["type"] = "dpu"
            description["extended-data"] = {
                "subtype": "DPU",
                "functional": "0" if self.arguments[0] == _OPCODE else "1",
                "dpu_kernel_id": hex(kernel_id),
            }
        return description


def _run_tool(command: Sequence[str], inputs: Mapping[str, object]) -> bytes:
    """Runs a tool beside `inputs`, bytes or JSON, and returns its file `out`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in inputs.items():
            data = (
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
            Path(folder, name).write_bytes(data)
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
        return Path(folder, "out").read_bytes()


def _memory_topology() -> dict[str, object]:
    common = {"m_type": "MEM_DRAM", "m_used": "1", "m_base_address": "0x4000000"}
    banks = [common | {"m_tag": tag, "m_sizeKB": "0x10000"} for tag in ("HOST", "SRAM")]
    return {"mem_topology": {"m_count": "2", "m_mem_data": banks}}


def xclbin(generation: str, kernels: Sequence[Kernel], columns: int) -> bytes:
    """An xclbin whose bytes, UUID included, depend only on the arguments."""
    inputs: dict[str, object] = {"memory.json": _memory_topology()}
    pdis, descriptions = [], []
    for kernel_id, kernel in enumerate(kernels, 0x901):
        descriptions.append(kernel.describe(kernel_id))
        if kernel.function is None:
            continue
        inputs[f"{kernel_id}.pdi"] = kernel.pdi(generation)
        group = {"name": "DPU", "type": "PRIMARY", "pdi_id": hex(kernel_id - 0x900)}
        pdis.append(
            {
                "uuid": str(uuid.UUID(int=kernel_id)),
                "file_name": f"{kernel_id}.pdi",
                "cdo_groups": [{**group, "dpu_kernel_ids": [hex(kernel_id)]}],
            }
        )
    inputs["kernels.json"] = {"ps-kernels": {"kernels": descriptions}}
    inputs["partition.json"] = {
        "aie_partition": {
            "name": "npusim",
            "operations_per_cycle": "2048",
            "partition": {"column_width": columns, "start_columns": [0]},
            "PDIs": pdis,
        }
    }
    identity = hashlib.sha256(repr(inputs).encode()).digest()
    command = ["xclbinutil", "--output", "out", "--add-kernel", "kernels.json"]
    command += ["--add-section", "MEM_TOPOLOGY:JSON:memory.json"]
    command += ["--add-section", "AIE_PARTITION:JSON:./partition.json"]
    data = bytearray(_run_tool(command, inputs))
    # The tool ends the file with a copy of the header as text, which XRT ignores.
    del data[data.rindex(b"XCLBIN_MIRROR_DATA_START") :]
    data[_UNIQUE_ID_OFFSET:_TIMESTAMP_OFFSET] = bytes(8) + len(data).to_bytes(
        8, "little"
    )
    data[_TIMESTAMP_OFFSET : _TIMESTAMP_OFFSET + 8] = bytes(8)
    data[_UUID_OFFSET : _UUID_OFFSET + 16] = identity[:16]
    return bytes(data)


def instruction_elf(stream: bytes) -> bytes:
    command = ["aiebu-asm", "-t", "aie2txn", "-c", "stream.bin", "-o", "out"]
    return _run_tool(command, {"stream.bin": stream})


def full_elf(kernels: Mapping[Kernel, Mapping[str, bytes]], buffers: int) -> bytes:
    """A full ELF for npu2, from each kernel's instances and their streams.

    The kernels' PDIs have the ids 1, 2 and so on.
    """
    inputs: dict[str, object] = {}
    descriptions = []
    for pdi_id, (kernel, instances) in enumerate(kernels.items(), 1):
        inputs[f"{pdi_id}.pdi"] = kernel.pdi("npu2")
        inputs |= {f"{pdi_id}.{name}": data for name, data in instances.items()}
        descriptions.append(
            {
                "name": kernel.name,
                "arguments": [
                    {"name": f"arg_{i}", "type": "char *", "offset": hex(8 * i)}
                    for i in range(buffers)
                ],
                "PDIs": [{"id": pdi_id, "PDI_file": f"{pdi_id}.pdi"}],
                "instance": [
                    {"id": name, "TXN_ctrl_code_file": f"{pdi_id}.{name}"}
                    for name in instances
                ],
            }
        )
    inputs["config.json"] = {"xrt-kernels": descriptions}
    command = ["aiebu-asm", "-t", "aie2_config", "-j", "./config.json", "-o", "out"]
    return _run_tool(command, inputs)
