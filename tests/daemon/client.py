"""A client of npud made of stock grpcio, which sends whatever a test says."""

import array
import contextlib
import fcntl
import hashlib
import mmap
import os
import queue
import socket
import struct

import grpc
import pytest

from tests.daemon.stubs import api, method
from tests.harness import DESIGNS, PATIENCE

Code = grpc.StatusCode
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL


def words(first):
    """What most test designs move: 1024 int32, here counting up."""
    return array.array("i", range(first, first + 1024)).tobytes()


def design_files(name, generation="npu2"):
    folder = DESIGNS / name / generation
    return folder / "final.xclbin", folder / "insts.bin"


def sha256(name, generation="npu2"):
    return hashlib.sha256(design_files(name, generation)[0].read_bytes()).hexdigest()


def long_instructions(size, mark=0):
    """About `size` bytes of instructions for `copy` or an adder, unique to `mark`.

    They begin with writes of `mark` to a tile's memory, which change no result.
    """
    stream = design_files("copy")[1].read_bytes()
    device, operations, length = struct.unpack_from("<8sII", stream)
    write = struct.pack("<6I", 0, 0, 0x200400, 0, mark, 24)
    count = size // len(write)
    header = struct.pack("<8sII", device, operations + count, length + 24 * count)
    return b"".join([header, write * count, stream[len(header) :]])


@contextlib.contextmanager
def fails(code, *texts):
    """Expects a call to end with this status, whose message has these texts."""
    with pytest.raises(grpc.RpcError) as raised:
        yield raised
    error = raised.value
    assert error.code() == code, error.details()
    for text in texts:
        assert text in error.details()


@contextlib.contextmanager
def as_user(uid, groups=(0,)):
    """Connections made meanwhile belong to this user. Needs root."""
    before = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(before[0])
        os.setgroups(before[1])


def connect(path, kind=socket.SOCK_SEQPACKET):
    connection = socket.socket(socket.AF_UNIX, kind)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    connection.settimeout(PATIENCE)
    return connection


def memfd(size=4096, seals=SEALS):
    """A file object, which closes the descriptor when it is dropped."""
    fd = os.memfd_create("test-buffer", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return os.fdopen(fd, "r+b", buffering=0)


class Buffer:
    """Shared memory, attached to one client."""

    def __init__(self, client, file):
        response = client.attach(file)
        assert response.buffer, response.error.message
        self.id = response.buffer
        self.file = file
        self.bytes = mmap.mmap(file.fileno(), 0)

    @property
    def first(self):
        return int.from_bytes(self.bytes[:4], "little")


class Kernel:
    """A handle. Its jobs read buffer 0 and write buffer 1."""

    def __init__(self, client, id, addend=0):
        self.client, self.id, self.addend = client, id, addend

    def step(self, *buffers):
        """With no buffers, the input is words(0) and the output is inline."""
        step = api.Step(kernel=self.id)
        for index, buffer in enumerate(buffers):
            step.arguments.add(index=index).shared.buffer = buffer.id
        if not buffers:
            step.arguments.add(index=0).inline_buffer.data = words(0)
            step.arguments.add(index=1).inline_buffer.size = 4096
        return step

    def job(self, *buffers, **options):
        return api.Job(steps=[self.step(*buffers)], **options)

    def start(self, *buffers, **options):
        """Returns a future."""
        return self.client.start("Run", self.job(*buffers, **options))

    def run(self, *buffers, **options):
        return self.start(*buffers, **options).result()

    def verify(self, result):
        """Checks an inline job's output, and returns how it got its context."""
        assert result.state == api.RUN_STATE_COMPLETED
        assert result.outputs[-1].data == words(self.addend)
        return api.ContextUse.Name(result.context).split("_")[-1].lower()

    def check(self, **options):
        return self.verify(self.run(**options))


class Stream:
    """A Submit call. Iterating over it gives the completions."""

    def __init__(self, client):
        self._outbox = queue.SimpleQueue()
        self._tags = 0
        submit, _ = method(client.channel, "Submit")
        self._call = submit(iter(self._outbox.get, None), timeout=PATIENCE)

    def send(self, job):
        self._tags += 1
        self._outbox.put(api.Submission(tag=self._tags, job=job))
        return self._tags

    def cancel(self, tag):
        self._outbox.put(api.Submission(tag=tag, cancel=True))

    def flush(self):
        """Waits until npud has all that was sent; returns what ended meanwhile."""
        refused_at_once = self.send(api.Job())
        ended = []
        while (completion := next(self)).tag != refused_at_once:
            ended.append(completion)
        return ended

    def close(self):
        self._outbox.put(None)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._call)


class Client(contextlib.AbstractContextManager):
    """One connection. It belongs to the user who was in effect when it was made."""

    def __init__(self, path, generation="npu2", channel_options=()):
        self._stack = contextlib.ExitStack()
        self.generation = generation
        self.token = b""
        self.buffer_socket = self._stack.enter_context(connect(f"{path}.buffers"))
        # By default, channels to one address share a connection.
        options = [("grpc.use_local_subchannel_pool", 1), *channel_options]
        self.channel = self._stack.enter_context(
            grpc.insecure_channel(f"unix:{path}", options)
        )

    def close(self):
        self._stack.close()

    def __exit__(self, *exception):
        self.close()

    def start(self, name, request=None, /, **fields):
        call, make_request = method(self.channel, name)
        return call.future(request or make_request(**fields), timeout=PATIENCE)

    def call(self, name, request=None, /, **fields):
        call, make_request = method(self.channel, name)
        return call(request or make_request(**fields), timeout=PATIENCE)

    def hello(self, **fields):
        self.token = self.call("Hello", **fields).buffer_token
        return self

    def spec(self, design, /, **fields):
        xclbin, instructions = design_files(design, self.generation)
        files = {
            "design": {"data": xclbin.read_bytes()},
            "instructions": {"data": instructions.read_bytes()},
        }
        return api.KernelSpec(**{**files, **fields})

    def load(self, design, /, **fields):
        """Loads one of the test designs."""
        response = self.call("LoadKernel", self.spec(design, **fields))
        assert not response.missing
        addend = int(design[4:]) if design.startswith("add_") else 0
        return Kernel(self, response.kernel, addend)

    def adders(self, count, **fields):
        return [self.load(f"add_{n}", **fields) for n in range(count)]

    def attach(self, file, token=None):
        request = api.AttachBufferRequest(buffer_token=token or self.token)
        packet = [request.SerializeToString()]
        socket.send_fds(self.buffer_socket, packet, [file.fileno()])
        return api.AttachBufferResponse.FromString(self.buffer_socket.recv(4096))

    def buffer(self, data=bytes(4096)):
        file = memfd(len(data))
        file.write(data)
        return Buffer(self, file)

    def stream(self):
        stream = Stream(self)
        self._stack.callback(stream.close)
        return stream
