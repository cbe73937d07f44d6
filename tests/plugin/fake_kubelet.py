"""The kubelet's side of the device plugin API.

It encodes by field number, so it does not share the plugin's .proto file or its
mistakes.
"""

import contextlib
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.harness import PATIENCE


def encode(number, *values):
    """A repeated field of short strings or messages."""
    assert all(len(value) < 128 for value in values)
    return b"".join(bytes([number << 3 | 2, len(value)]) + value for value in values)


def decode(message, number):
    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


def text(message, number):
    (value,) = decode(message, number)
    return value.decode()


class Registration:
    """A plugin that has registered, and the stream of its devices."""

    def __init__(self, folder, request):
        self.version, self.endpoint, self.resource = (
            text(request, number) for number in (1, 2, 3)
        )
        self._channel = grpc.insecure_channel(
            f"unix:{folder / self.endpoint}",
            [("grpc.use_local_subchannel_pool", 1)],
        )
        self.options = self._call("GetDevicePluginOptions", b"")
        self._lists = queue.Queue()
        watch = self._channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")
        threading.Thread(target=self._follow, args=[watch(b"")], daemon=True).start()

    def _call(self, method, request):
        call = self._channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")
        return call(request, timeout=PATIENCE)

    def _follow(self, stream):
        with contextlib.suppress(grpc.RpcError):
            for message in stream:
                devices = decode(message, 1)
                self._lists.put({text(each, 1): text(each, 2) for each in devices})
        self._lists.put(None)

    def next_list(self):
        """Each device's health, or None once the stream has ended."""
        return self._lists.get(timeout=PATIENCE)

    def allocate(self, *containers):
        """The CDI devices of each container, given the ids of its devices."""
        requests = [encode(1, *map(str.encode, ids)) for ids in containers]
        answers = decode(self._call("Allocate", encode(1, *requests)), 1)
        return [[text(each, 1) for each in decode(one, 5)] for one in answers]

    def close(self):
        self._channel.close()


class FakeKubelet(contextlib.AbstractContextManager):
    """While `refusal` is set, it turns registrations away with that text."""

    def __init__(self, folder, refusal=None):
        self.refusal = refusal
        self._folder = folder
        self._all = []
        self._new = queue.Queue()
        folder.mkdir(exist_ok=True)
        for socket in folder.iterdir():
            socket.unlink(missing_ok=True)
        methods = {"Register": grpc.unary_unary_rpc_method_handler(self._register)}
        service = grpc.method_handlers_generic_handler("v1beta1.Registration", methods)
        self._server = grpc.server(ThreadPoolExecutor(2), [service])
        self._server.add_insecure_port(f"unix:{folder}/kubelet.sock")
        self._server.start()

    def _register(self, request, context):
        if self.refusal:
            context.abort(grpc.StatusCode.UNKNOWN, self.refusal)
        # Like the real one, it calls the plugin before it answers.
        self._all.append(Registration(self._folder, request))
        self._new.put(self._all[-1])
        return b""

    def next_registration(self):
        return self._new.get(timeout=PATIENCE)

    def __exit__(self, *exception):
        self._server.stop(None).wait()
        for registration in self._all:
            registration.close()
