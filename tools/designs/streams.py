"""Writes instruction streams that move host buffers through column 0's shim."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

_DESCRIPTORS = 0x1D000
_READ_QUEUE = 0x1D214
_WRITE_QUEUE = 0x1D204
_HOST_ADDRESS_SHIFT = 0x8000_0000
_DEVICES = {"npu1": 3, "npu2": 4}


@dataclass(frozen=True)
class Transfer:
    """Moves `size` bytes, a multiple of 4, to or from one buffer."""

    buffer: int
    size: int
    writes: bool = False
    offset: int = 0
    # If set, takes the words of a matrix with this many rows column by column.
    transposed_rows: int = 0
    # If set, this word of the scratchpad counts further words to skip.
    offset_word: int | None = None

    def descriptor(self) -> list[int]:
        length = self.size // 4
        rows = self.transposed_rows
        inner = rows << 20 | (length // rows - 1) if rows else 0
        return [length, self.offset, 0, inner, 1 << 31, 0, 0, 1 << 25]

    def queue(self, index: int) -> tuple[int, int]:
        """The register and the value that start descriptor `index`."""
        if self.writes:
            return _WRITE_QUEUE, 1 << 31 | index
        return _READ_QUEUE + 8 * (index % 2), index


def elementwise(inputs: int, size: int) -> list[Transfer]:
    """Reads the first `inputs` buffers and writes the next."""
    return [Transfer(i, size, writes=i == inputs) for i in range(inputs + 1)]


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def transaction(
    generation: str,
    transfers: Sequence[Transfer],
    columns: int = 1,
    full_elf_pdi: int | None = None,
    shifted: bool = True,
    scratchpad_words: int = 0,
) -> bytes:
    """A transaction stream. One for a full ELF first loads the PDI of that id.

    A raw stream must be `shifted`, and one for either kind of ELF must not.
    """
    operations = []
    if full_elf_pdi is not None:
        operations.append([full_elf_pdi << 16 | 8, 0, 0, 0])
    if scratchpad_words:
        operations.append([10, 4 * scratchpad_words, 0, 0])
        # The last word goes to a core's memory.
        operations.append([1 << 16 | scratchpad_words - 1 << 8 | 12, 0, 2 << 20])
    for position, transfer in enumerate(transfers):
        index = position % 16
        address = _DESCRIPTORS + 0x20 * index
        offset = transfer.offset
        # Firmware translates the addresses of only five buffers.
        if transfer.buffer >= 5 and shifted:
            offset += _HOST_ADDRESS_SHIFT
        register, value = transfer.queue(index)
        operations += [
            [1, 0, address, 48, *transfer.descriptor()],
            [129, 48, 0, 0, 0, 0, address + 4, 0, transfer.buffer, 0, offset, 0],
        ]
        if transfer.offset_word is not None:
            operations.append([transfer.offset_word << 8 | 12, 4, address + 4])
        operations.append([0, 0, register, 0, value, 24])
    operations.append([128, 16, 0, 0x10100])  # Waits for the write's token.
    body = _pack([word for operation in operations for word in operation])
    fields = (0, 1, _DEVICES[generation], 6, columns, 1)
    return struct.pack("<6B2xII", *fields, len(operations), 16 + len(body)) + body


def legacy_sequence(transfers: Sequence[Transfer]) -> bytes:
    """A legacy DPU sequence, with a preamble that is blank after its magic."""
    words = [17, 0x01000405] + [0] * 15
    for index, transfer in enumerate(transfers):
        words += [6 << 24 | 0x100 | transfer.buffer << 4 | index, 0]
        words += [*transfer.descriptor(), 2 << 24, *transfer.queue(index)]
    return _pack([*words, 3 << 24, 0x10100])


def dpu_sequence(transfers: Sequence[Transfer]) -> bytes:
    """A bare DPU sequence, with the operations that AMD's own use."""
    words = [0x0C << 24 | 0x100, *[0] * 8]  # A memory tile's descriptor.
    for index, transfer in enumerate(transfers):
        words += [0x0B << 24 | transfer.buffer << 4 | index, *transfer.descriptor()]
        words += [2 << 24, *transfer.queue(index)]
    return _pack([*words, 0x0F << 24, 0x1D220, 0, 1000])  # Polls for the write.


def hex_text(stream: bytes) -> bytes:
    """The same stream with one word a line."""
    return b"".join(b"%08X\n" % word for (word,) in struct.iter_unpack("<I", stream))
