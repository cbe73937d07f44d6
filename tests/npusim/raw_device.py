"""A runtime that bypasses XRT, for tests of the driver's own interface.

Run as a program, it is a puppet: it evaluates each line of its input and
answers with a line of JSON. An OSError becomes its errno's name.
"""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import struct
import sys
import time

from tools.designs import streams
from tools.designs.containers import Kernel

NODE = "/dev/accel/accel0"
SHARE, HEAP, DEV, CMD = 1, 2, 3, 4
CHAIN, ELF = 19, 20
STATES = {1: "NEW", 4: "COMPLETED", 5: "ERROR", 6: "ABORT", 8: "TIMEOUT"}
MAP_LOCKED = 0x2000


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Buffer:
    def __init__(self, handle, memory, address):
        self.handle, self.memory, self.address = handle, memory, address

    def fill(self, value):
        self.memory[:] = struct.pack("<I", value) * (len(self.memory) // 4)
        return self

    def values(self):
        """The distinct words that it holds."""
        return sorted(set(memoryview(self.memory).cast("I")))


class Device:
    def __init__(self, fd=None, heap=True):
        self.fd = os.open(NODE, os.O_RDWR) if fd is None else fd
        self.sync_objects = {}
        # Each holds a copy of the descriptor, and some drivers react to a close.
        self.mappings = []
        if heap:
            self.heap = self.buffer(64 << 20, HEAP)

    def call(self, number, layout, *fields):
        data = bytearray(struct.pack(layout, *fields))
        fcntl.ioctl(self.fd, 3 << 30 | len(data) << 16 | ord("d") << 8 | number, data)
        return struct.unpack(layout, data)

    def query(self, parameter, layout):
        data = bytearray(struct.calcsize(layout))
        self.call(0x47, "IIQ", parameter, len(data), address_of(data))
        return struct.unpack(layout, data)

    def usage(self):
        """The contexts in use, and the limit."""
        info = self.query(12, "5Q")
        return info[4], info[2]

    def listed(self):
        """Each visible context's first column, width, pid and unfinished runs."""
        data = bytearray(64 * 40)
        count = self.call(0x4A, "4IQ", 0, 40, 64, 0, address_of(data))[2]
        entries = list(struct.iter_unpack("4xII4xqQQ", data))[:count]
        return [(*entry[:3], entry[3] - entry[4]) for entry in entries]

    def version(self):
        return self.call(0x00, "3i4x6Q", *[0] * 9)[:2]

    def ping(self):
        """Asks for the columns' status, which only the firmware knows."""
        column_bytes, columns = self.query(1, "IH58x")
        status = bytearray(column_bytes * columns)
        data = bytearray(struct.pack("QII", address_of(status), len(status), 0))
        self.call(0x47, "IIQ", 0, len(data), address_of(data))

    def buffer(self, size=4096, kind=SHARE):
        handle = self.call(0x43, "3Q2I", 0, 0, size, kind, 0)[4]
        offset, _, address = self.call(0x44, "2Q2I3Q", 0, 0, handle, 0, 0, 0, 0)[4:]
        if kind == DEV:
            start = address - self.heap.address
            return Buffer(handle, memoryview(self.heap.memory)[start:][:size], address)
        memory = mmap.mmap(self.fd, size, mmap.MAP_SHARED | MAP_LOCKED, offset=offset)
        self.mappings.append(memory)
        return Buffer(handle, memory, address if kind == HEAP else address_of(memory))

    def wrap(self, memory, size=None):
        address = address_of(memory)
        table = bytearray(struct.pack("iIQQ", -1, 1, address, size or len(memory)))
        handle = self.call(0x43, "3Q2I", 0, address_of(table), 0, SHARE, 0)[4]
        return Buffer(handle, memory, address)

    def sync(self, buffer):
        self.call(0x45, "IIQQ", buffer.handle, 0, 0, len(buffer.memory))

    def free(self, buffer):
        self.call(0x09, "II", buffer.handle, 0)

    def upload(self, data):
        buffer = self.buffer(len(data), DEV)
        buffer.memory[:] = data
        return buffer

    def create(self, columns=4):
        qos = bytearray(32)
        fields = (0, 0, address_of(qos), 0, 0, 0, 4 * columns, 0, 0, 0, 0)
        handle, sync_object = self.call(0x40, "3Q8I", *fields)[9:]
        self.sync_objects[handle] = sync_object
        return handle

    def destroy(self, handle):
        self.call(0x41, "II", handle, 0)

    def reached(self, sync_object):
        """The last point of a sync object that is signalled."""
        data = bytearray(struct.pack("QI", 0, sync_object))
        self.call(0xCB, "2Q2I", address_of(data) + 8, address_of(data), 1, 0)
        return struct.unpack_from("Q", data)[0]

    def copy_point(self, sync_object, point):
        """Returns a new sync object, whose point 1 is that point."""
        copy = self.call(0xBF, "II", 0, 0)[0]
        self.call(0xCC, "2I2Q2I", sync_object, copy, point, 1, 0, 0)
        return copy

    def submit_nothing(self, handle):
        packet = self.buffer(4096, CMD).handle
        handles = bytearray(struct.pack("I", packet))
        fields = (handle, 0, packet, address_of(handles), 1, 1)
        return self.call(0x46, "2Q2I2Q2IQ", 0, 0, *fields, 0)[8]

    def load(self, function, parameter=0, columns=4, generation=None):
        return Context(self, Kernel(function, parameter), columns, generation)


class Context:
    def __init__(self, device, kernel, columns, generation):
        self.device = device
        self.generation = "npu1" if device.query(1, "4xH58x") == (5,) else "npu2"
        self.handle = device.create(columns)
        self.sync_object = device.sync_objects[self.handle]
        self.pdi = device.upload(kernel.pdi(generation or self.generation))
        config = bytearray(struct.pack("H6xI4x", 1, self.pdi.handle))
        device.call(0x42, "IIQII", self.handle, 0, address_of(config), 16, 0)

    def packet(
        self,
        *buffers,
        size=4096,
        stream=None,
        opcode=3,
        count=None,
        kind=0,
        padding=0,
        unit=1,
    ):
        """A command whose stream by default writes the last buffer from the others."""
        transfers = streams.elementwise(len(buffers) - 1, size)
        stream = stream or streams.transaction(self.generation, transfers)
        code = self.device.upload(stream)
        payload = struct.pack("<QQI", opcode, code.address, count or len(stream))
        payload += b"".join(struct.pack("<Q", b.address) for b in buffers)
        if kind == ELF:
            payload = struct.pack("<QII", code.address, len(stream), 0)
        return self._wrap(
            kind, struct.pack("I", unit) + payload + bytes(padding), buffers
        )

    def _wrap(self, kind, body, buffers):
        packet = self.device.buffer(4096, CMD)
        packet.memory.write(
            struct.pack("I", kind << 23 | len(body) // 4 << 12 | 1) + body
        )
        packet.buffers = buffers
        return packet

    def chain(self, packets):
        body = struct.pack(
            f"I20x{len(packets)}Q", len(packets), *(p.handle for p in packets)
        )
        return self.submit(self._wrap(CHAIN, body, packets[0].buffers))

    def submit(self, packet):
        buffers = packet.buffers
        handles = bytearray(b"".join(struct.pack("I", b.handle) for b in buffers))
        fields = (self.handle, 0, packet.handle, address_of(handles), 1, len(buffers))
        point = self.device.call(0x46, "2Q2I2Q2IQ", 0, 0, *fields, 0)[8]
        return Run(self, packet, point)

    def start(self, *buffers, **options):
        return self.submit(self.packet(*buffers, **options))

    def run(self, *buffers, **options):
        return self.start(*buffers, **options).wait()


class Run:
    def __init__(self, context, packet, point):
        self.context, self.packet, self.point = context, packet, point

    def state(self):
        return STATES[self.packet.memory[0] & 15]

    def failed_index(self):
        return struct.unpack_from("12xI", self.packet.memory)[0]

    def wait(self, seconds=100):
        sync_object = self.context.device.sync_objects[self.context.handle]
        data = bytearray(struct.pack("QI", self.point, sync_object))
        deadline = time.monotonic_ns() + int(seconds * 1e9)
        address = address_of(data)
        self.context.device.call(
            0xCA, "2Qq4I", address + 8, address, deadline, 1, 2, 0, 0
        )
        return self.state()


def forbid_files():
    """As a sandbox does."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
    for (
        name
    ) in b"open openat memfd_create socket process_vm_readv process_vm_writev".split():
        seccomp.seccomp_rule_add(
            rules, 0x50001, seccomp.seccomp_syscall_resolve_name(name), 0
        )
    seccomp.seccomp_load(rules)


def timed(action):
    """Whole seconds, and what the action returned or the name of its errno."""
    began = time.monotonic()
    try:
        result = action()
    except OSError as error:
        result = errno.errorcode[error.errno]
    return int(time.monotonic() - began + 0.1), result


def serve():
    for line in sys.stdin:
        *statements, last = json.loads(line).split("; ")
        try:
            exec("\n".join(statements), globals())
            try:
                code = compile(last, "request", "eval")
            except SyntaxError:
                code = compile(last, "request", "exec")
            answer = eval(code, globals())
        except OSError as error:
            answer = errno.errorcode[error.errno].replace("ENOTSUP", "EOPNOTSUPP")
        except RuntimeError as error:
            answer = str(error)
        print(json.dumps(answer, default=lambda _: None), flush=True)


if __name__ == "__main__":
    serve()
