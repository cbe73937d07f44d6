"""A client that has only grpcio and the .proto files."""

import importlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import wrappers_pb2

from tests.harness import DESIGNS, PATIENCE, Machine

DESIGN = DESIGNS / "vector_add/npu2"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    files = ["proto/npud.proto", "proto/status.proto"]
    subprocess.run(["protoc", f"--python_out={folder}", *files], check=True)
    sys.path.insert(0, str(folder))
    return importlib.import_module("proto.npud_pb2")


@pytest.fixture(scope="module")
def channel():
    with (
        Machine() as machine,
        grpc.insecure_channel(f"unix:{machine.start_npud().socket}") as channel,
    ):
        yield channel


def run(api, channel, *inputs):
    job = api.Job()
    step = job.steps.add()
    step.spec.design.data = (DESIGN / "final.xclbin").read_bytes()
    step.spec.instructions.data = (DESIGN / "insts.bin").read_bytes()
    for index, array in enumerate(inputs):
        step.arguments.add(index=index).inline_buffer.data = array.tobytes()
    step.arguments.add(index=2).inline_buffer.SetInParent()
    call = channel.unary_unary(
        "/npud.v1.Npud/Run", api.Job.SerializeToString, api.JobResult.FromString
    )
    return call(job, timeout=PATIENCE)


def test_vector_add(api, channel):
    a, b = np.random.default_rng(2).random((2, 128 * 128), np.float32)
    result = run(api, channel, a, b)
    assert result.state == api.RUN_STATE_COMPLETED and result.simulated
    (output,) = result.outputs
    assert output.index == 2 and output.data == (a + b).tobytes()


def test_a_refusal_is_a_status(api, channel):
    with pytest.raises(grpc.RpcError) as error:
        run(api, channel, np.zeros(4), np.zeros(4))
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "too small" in error.value.details()


def test_health(channel):
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    serving = wrappers_pb2.Int32Value(value=1).SerializeToString()
    assert check(b"", timeout=PATIENCE) == serving


def test_reflection_describes_the_service(channel):
    ask = channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    # Field 7 is list_services, and field 4 file_containing_symbol.
    questions = [b"\x3a\x00", b"\x22\x0cnpud.v1.Npud"]
    services, file = ask(iter(questions), timeout=PATIENCE)
    assert b"npud.v1.Npud" in services
    assert b"proto/npud.proto" in file and b"LoadKernel" in file


def test_the_manuals_example(api):
    (code,) = re.findall(
        r"```python\n(.*?)```", Path("docs/guides/write-a-client.md").read_text(), re.S
    )
    env = {"PYTHONPATH": str(Path(api.__file__).parent.parent)}
    with Machine() as machine:
        command = ["npud", "--", sys.executable, "-c", code]
        assert machine.run(*command, env=env, cwd=DESIGN).stdout == "[2. 2. 2.]\n"


def test_the_library_checks_the_daemons_version(api):
    def hello(request, context):
        assert request.version.release
        level = request.version.api_level + 1
        return api.HelloResponse(
            version={"release": "9.9.9", "api_level": level, "oldest_api_level": level}
        )

    method = grpc.unary_unary_rpc_method_handler(
        hello, api.HelloRequest.FromString, api.HelloResponse.SerializeToString
    )
    service = grpc.method_handlers_generic_handler("npud.v1.Npud", {"Hello": method})
    with Machine() as machine, ThreadPoolExecutor(1) as threads:
        newer = grpc.server(threads, [service])
        newer.add_insecure_port(f"unix:{machine.socket}")
        newer.start()
        try:
            error = machine.npuctl("run", DESIGN, expect=2).stderr
        finally:
            newer.stop(None)
    assert "9.9.9" in error and "upgrade the client" in error


def test_a_scratchpad_goes_inline(api, channel):
    job = api.Job()
    step = job.steps.add()
    step.spec.design.data = (
        DESIGNS / "full_elf_scratchpad/npu2/design.elf"
    ).read_bytes()
    step.arguments.add(index=0).inline_buffer.data = np.arange(
        2048, dtype="i4"
    ).tobytes()
    step.arguments.add(index=1).inline_buffer.SetInParent()
    values = step.arguments.add(access=api.ACCESS_SCRATCHPAD)
    values.inline_buffer.data = np.array([40, 0], np.uint32).tobytes()
    call = channel.unary_unary(
        "/npud.v1.Npud/Run", api.Job.SerializeToString, api.JobResult.FromString
    )
    outputs = {out.index: out.data for out in call(job, timeout=PATIENCE).outputs}
    assert np.frombuffer(outputs[1], np.int32)[0] == 41
