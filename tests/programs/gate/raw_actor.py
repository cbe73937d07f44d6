"""Drives the NPU with raw ioctls, one line of Python from stdin at a time.

Answers each line with its value, as one line of JSON.
"""

import ctypes
import fcntl
import json
import os
import signal  # noqa: F401
import struct
import sys
import threading  # noqa: F401

libc = ctypes.CDLL(None, use_errno=True)
QOS = ctypes.create_string_buffer(32)
CORE_ROWS = 4
HEAP_SIZE, READ_WRITE, SHARED = 64 << 20, 3, 1
device = None


def ioctl(fd, index, layout, *fields):
    argument = bytearray(struct.pack(layout, *fields))
    fcntl.ioctl(fd, 0xC000_6440 + index + (len(argument) << 16), argument)
    return struct.unpack(layout, argument)


def open_device(inheritable=True, heap=True):
    global device
    device = os.open("/dev/accel/accel0", os.O_RDWR)
    os.set_inheritable(device, inheritable)
    if heap:
        handle = ioctl(device, 3, "3Q2I", 0, 0, HEAP_SIZE, 2, 0)[4]
        offset = ioctl(device, 4, "2Q2I3Q", 0, 0, handle, 0, 0, 0, 0)[4]
        # Python's mmap would keep a copy of the descriptor.
        libc.mmap(None, HEAP_SIZE, READ_WRITE, SHARED, device, ctypes.c_int64(offset))
    return device


def create(columns=4, fd=None):
    """Returns the handle, or minus the errno. npu1's designs are 4 wide too."""
    fd = fd or device or open_device()
    tiles = columns * CORE_ROWS
    fields = (0, 0, ctypes.addressof(QOS), 0, 0, 0, tiles, 0, 0, 0, 0)
    try:
        return ioctl(fd, 0, "3Q8I", *fields)[9]
    except OSError as error:
        return -error.errno


def destroy(handle, fd=None):
    ioctl(fd or device, 1, "2I", handle, 0)


def restart():
    """Replaces this program with a new actor, which answers for this call."""
    os.execv(sys.executable, [sys.executable, "-S", __file__, "restarted"])


def answer(value):
    print(json.dumps(value, default=repr), flush=True)


def serve():
    while line := sys.stdin.readline():
        try:
            answer(eval(line, globals()))
        except KeyboardInterrupt:
            answer("KeyboardInterrupt")


if __name__ == "__main__":
    if sys.argv[1:]:
        answer(sys.argv[1])
    serve()
