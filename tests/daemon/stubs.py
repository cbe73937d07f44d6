"""The public API's messages, as protoc makes them for a stock grpcio client."""

import importlib
import subprocess
import sys
import tempfile

import grpc


def _generate():
    with tempfile.TemporaryDirectory() as folder:
        files = ["proto/npud.proto", "proto/status.proto"]
        subprocess.run(["protoc", f"--python_out={folder}", *files], check=True)
        sys.path.insert(0, folder)
        try:
            return importlib.import_module("proto.npud_pb2")
        finally:
            sys.path.remove(folder)


api = _generate()


def method(channel: grpc.Channel, name):
    """The callable for one of the service's methods, and its request's class."""
    described = api.DESCRIPTOR.services_by_name["Npud"].methods_by_name[name]
    request, response = (
        getattr(api, kind.name, None) or getattr(_status, kind.name)
        for kind in (described.input_type, described.output_type)
    )
    make = channel.stream_stream if name == "Submit" else channel.unary_unary
    path = f"/npud.v1.Npud/{name}"
    return make(path, request.SerializeToString, response.FromString), request


_status = sys.modules["proto.status_pb2"]
