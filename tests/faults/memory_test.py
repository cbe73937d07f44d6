"""Large uploads, jobs and buffers: beside other clients, and short of memory."""

import hashlib
import os
import random
import resource

from tests.daemon.client import (
    Client,
    Code,
    Kernel,
    design_files,
    long_instructions,
    memfd,
)
from tests.daemon.rig import Rig, children, process_status
from tests.harness import unsanitized, wait_for
from tools.designs.streams import elementwise, transaction

MIB = 1 << 20
WITH_LITTLE_MEMORY = ("prlimit", f"--as={1200 * MIB}")


def beside_other_jobs(check, future):
    """Returns the future's result, and keeps a bystander busy until then."""
    check()
    while not future.done():
        check()
    return future.result()


def start_upload(client, size):
    spec = client.spec("add_1", instructions={"data": long_instructions(size)})
    return client.start("LoadKernel", spec)


def test_a_large_upload_works_beside_other_jobs():
    with Rig(watchdog_ms=0) as rig, rig.bystander() as check:
        client = rig.client()
        response = beside_other_jobs(check, start_upload(client, 32 * MIB))
        kernel = Kernel(client, response.kernel, addend=1)
        assert kernel.verify(beside_other_jobs(check, kernel.start())) == "created"


def test_a_large_inline_job_works_beside_other_jobs():
    data = random.Random(1).randbytes(24 * MIB)
    instructions = {"data": transaction("npu2", elementwise(1, len(data)), 8)}
    any_reply = [("grpc.max_receive_message_length", -1)]
    with (
        Rig(watchdog_ms=0) as rig,
        rig.bystander() as check,
        Client(rig.socket, channel_options=any_reply) as client,
    ):
        job = client.load("copy", instructions=instructions).job()
        source, target = (a.inline_buffer for a in job.steps[0].arguments)
        source.data, target.size = data, len(data)
        (output,) = beside_other_jobs(check, client.start("Run", job)).outputs
        # By hash, or pytest would explain a difference byte by byte.
        sent, received = (hashlib.sha256(b).hexdigest() for b in (data, output.data))
        assert received == sent


def test_a_client_that_leaves_with_much_memory_frees_it_beside_other_jobs():
    size = 256 * MIB
    with Rig("--user-buffer-bytes", "384MiB") as rig, rig.bystander() as check:
        leaver, heir = rig.client(), rig.client()
        # Once this is closed, the last reference to the pages is npud's.
        with memfd(size) as file:
            os.posix_fallocate(file.fileno(), 0, size)
            assert leaver.attach(file).buffer

        def attach_beside_a_job():
            check()
            with memfd(size) as file:
                return heir.attach(file)

        assert "--user-buffer-bytes" in attach_beside_a_job().error.message
        leaver.close()
        wait_for(lambda: attach_beside_a_job().buffer, "room for a buffer")


def assert_survives_a_large_upload(rig):
    with rig.bystander():
        client = rig.client()
        upload = start_upload(client, 250 * MIB)
        if error := upload.exception():
            assert error.code() == Code.RESOURCE_EXHAUSTED, error.details()
            assert "memory" in error.details()
        else:
            assert upload.result().kernel
        client.load("add_2").check()
    assert rig.npud.poll() is None


@unsanitized
def test_npud_started_with_little_memory_takes_an_upload_or_refuses_it():
    with Rig(npud=False) as rig:
        rig.prefix = [*WITH_LITTLE_MEMORY, *rig.prefix]
        assert_survives_a_large_upload(rig.start_npud())


@unsanitized
def test_npud_whose_memory_runs_short_takes_an_upload_or_refuses_it():
    # Workers that start later inherit the limit, which is too low for XRT.
    with Rig("--spare-workers", 3) as rig:
        wait_for(lambda: len(children(rig.npud.pid)) >= 3, "the spare workers")
        used = int(process_status(rig.npud.pid)["VmSize"].split()[0]) << 10
        # Room for one copy of the upload, but not for two.
        limit = used + 400 * MIB
        resource.prlimit(rig.npud.pid, resource.RLIMIT_AS, (limit, limit))
        assert_survives_a_large_upload(rig)


@unsanitized
def test_npuctl_refuses_an_endless_input_when_its_memory_runs_out():
    with Rig() as rig:
        buffers = ("--in", "0=/dev/zero", "--size", "1=4096")
        command = ("npuctl", "run", *design_files("copy"), *buffers)
        result = rig.run(*WITH_LITTLE_MEMORY, *command, on_device=False, expect=None)
        # A signal gives a negative code.
        assert result.returncode > 0, result.stderr
        assert result.stderr.startswith("npuctl: ")
        assert "/dev/zero" in result.stderr or "memory" in result.stderr
        assert rig.report()["runs"] == 0


@unsanitized
def test_npuctl_runs_or_names_the_limit_that_is_too_low():
    limits = {f"--as={size * MIB}": "ulimit -v" for size in range(60, 260, 10)}
    limits |= {f"--nofile={count}": "ulimit -n" for count in range(5, 24)}
    with Rig() as rig:
        job = (*design_files("copy"), "--size", "0=4096", "--size", "1=4096")
        codes = set()
        for limit, advice in limits.items():
            command = ("prlimit", limit, "npuctl", "run", *job)
            result = rig.run(*command, on_device=False, expect=None)
            assert result.returncode == 0 or advice in result.stderr, (limit, result)
            codes.add(result.returncode)
        assert codes == {0, 2}
