"""A client's end of common/ring/ring.h, which writes whatever a test says."""

import ctypes
import platform

from tests.harness import wait_for

SIZE = 20672
CLOSED = 1 << 63
FUTEX = {"x86_64": 202, "aarch64": 98}[platform.machine()]
FUTEX_WAKE = 1


class RawRing:
    def __init__(self, client):
        self.buffer = client.buffer(bytes(SIZE))
        self.stream = client.stream()
        memory = self.buffer.bytes
        self.submitted, self.cursor, self.completed = (
            ctypes.c_uint64.from_buffer(memory, at) for at in (0, 64, 128)
        )
        self._bell = ctypes.c_uint32.from_buffer(memory, 8)
        self._routes = (ctypes.c_uint32 * 1024).from_buffer(memory, 192)
        # How many jobs went over gRPC, and the ring's end once it is known.
        self.asked = 0
        self._closed = None

    def ask(self, job):
        """Runs the job over gRPC, and returns its route."""
        job.ring = self.buffer.id
        self.stream.send(job)
        while (completion := next(self.stream)).HasField("ring_closed"):
            self._closed = completion.ring_closed
        assert completion.HasField("result"), completion.error.message
        self.asked += 1
        return completion.result.route

    def push(self, routes):
        for entry, route in enumerate(routes, self.submitted.value):
            self._routes[entry % 1024] = route
        self.submitted.value += len(routes)
        self.wake()

    def wake(self):
        self._bell.value += 2
        ctypes.CDLL(None).syscall(FUTEX, ctypes.byref(self._bell), FUTEX_WAKE, 9)

    @property
    def claimed(self):
        return self.cursor.value & ~CLOSED

    def closed(self):
        """Waits for the ring's end."""
        if self._closed is None:
            self._closed = next(self.stream).ring_closed
        assert self._closed.ring == self.buffer.id
        return self._closed

    def start(self, jobs, routes, before_each_try=lambda: None):
        """Opens the ring, and returns once the first of the entries is claimed.

        An idle ring closes within milliseconds, so this may need several tries.
        """

        def attempt():
            before_each_try()
            self.buffer.bytes[:] = bytes(SIZE)
            self._closed = None
            assert self.ask(jobs[0]) == 1
            if all(self.ask(job) == n for n, job in enumerate(jobs[1:], 2)):
                self.push(routes)
                wait_for(lambda: self.cursor.value, "the worker")
            if not self.claimed:
                self.closed()
            return self.claimed

        wait_for(attempt, "an open ring")
