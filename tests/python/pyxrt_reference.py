"""Runs designs with pyxrt alone: pyxrt_reference.py FOLDER DESIGN...

Each reads FOLDER/input, and its output goes to a file with its name.
"""

import sys
from pathlib import Path

import pyxrt

TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE


def run(device, design, data):
    xclbin = pyxrt.xclbin(str(design / "final.xclbin"))
    device.register_xclbin(xclbin)
    context = pyxrt.hw_context(device, xclbin.get_uuid())
    kernel = pyxrt.kernel(context, "MLIR_AIE")

    def buffer(contents, flags, argument):
        made = pyxrt.bo(device, len(contents), flags, kernel.group_id(argument))
        made.write(contents, 0)
        made.sync(TO_DEVICE)
        return made

    stream = (design / "insts.bin").read_bytes()
    instructions = buffer(stream, pyxrt.bo.cacheable, 1)
    source = buffer(data, pyxrt.bo.host_only, 3)
    out = buffer(bytes(len(data)), pyxrt.bo.host_only, 4)
    state = kernel(3, instructions, len(stream), source, out).wait()
    assert state == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
    out.sync(FROM_DEVICE)
    return bytes(out.map())


if __name__ == "__main__":
    folder, *designs = map(Path, sys.argv[1:])
    device = pyxrt.device(0)
    for design in designs:
        output = run(device, design, (folder / "input").read_bytes())
        (folder / design.parent.name).write_bytes(output)
