"""Designs and instructions: stored by content, sent once, and bounded."""

import hashlib

import pytest

from tests.daemon.client import Code, Kernel, design_files, fails, sha256
from tests.daemon.rig import Rig, run_arguments
from tests.harness import finish
from tools.designs.streams import Transfer, transaction


def ask_by_hash(client, name):
    instructions = hashlib.sha256(design_files(name)[1].read_bytes()).hexdigest()
    return client.call(
        "LoadKernel",
        design={"sha256": sha256(name)},
        instructions={"sha256": instructions},
    )


@pytest.fixture
def three_designs():
    """An npud whose store has room for three adders but not four."""
    with Rig() as rig:
        for n in range(3):
            rig.client().load(f"add_{n}")
        room = rig.state().store.bytes + 100
    with Rig("--store-bytes", room) as rig:
        yield rig


def test_a_hash_is_enough_the_second_time():
    with Rig() as rig:
        first, second = rig.client(), rig.client()
        response = ask_by_hash(first, "add_5")
        assert len(response.missing) == 2 and response.kernel == 0
        first.load("add_5")
        first.close()
        Kernel(second, ask_by_hash(second, "add_5").kernel, addend=5).check()
        # The adders have equal instructions.
        assert ask_by_hash(second, "add_6").missing == [sha256("add_6")]


def test_a_file_is_known_by_its_content_and_not_its_path():
    with Rig() as rig:
        path = rig.dir / "final.xclbin"
        out = rig.dir / "out.bin"
        for n in (1, 2, 1):
            xclbin, *rest = run_arguments(f"add_{n}")
            path.write_bytes(xclbin.read_bytes())
            rig.npuctl("run", path, *rest, "--share", "g", "--out", f"1={out}")
            assert out.read_bytes()[0] == n
        finish(rig.npuctl_run("add_2", "--share", "g"))
        counters = rig.state().counters
        assert (counters.artifacts_received, counters.contexts_created) == (3, 2)


def test_designs_with_one_uuid_stay_apart():
    with Rig() as rig:
        client = rig.client()
        one, two = (design_files(f"add_{n}")[0].read_bytes() for n in (1, 2))
        twin = two[:416] + one[416:432] + two[432:]
        kernels = [client.load("add_1"), client.load("add_2", design={"data": twin})]
        for kernel in kernels * 2:
            kernel.check()


def test_unused_files_make_room_oldest_first(three_designs):
    client = three_designs.client()
    for n in (0, 1, 2, 0, 3):
        client.call("Release", kernels=[client.load(f"add_{n}").id])
        store = three_designs.state().store
        assert store.bytes <= store.limit_bytes
    kept = [n for n in range(4) if not ask_by_hash(client, f"add_{n}").missing]
    assert kept == [0, 2, 3]


def test_files_in_use_are_kept_and_more_are_refused(three_designs):
    client = three_designs.client()
    kernels = client.adders(3)
    with fails(Code.RESOURCE_EXHAUSTED, "--store-bytes"):
        client.load("add_3")
    for kernel in kernels:
        kernel.check()
    client.call("Release", kernels=[kernels[0].id])
    client.load("add_3").check()


def test_instruction_buffers_do_not_fill_the_heap():
    # A heap of 64 MiB has 2048 blocks, and each stream takes one.
    with Rig(driver="mainline", dispatch_us=0) as rig:
        client = rig.client()
        kernel = client.load("add_1")
        data = client.buffer(bytes(4096 + 4 * 2200))
        stream = client.stream()
        for n in range(2200):
            job = kernel.job(data, data)
            transfers = [Transfer(0, 4096, offset=4 * n), Transfer(1, 4096, True)]
            job.steps[0].instructions.data = transaction("npu2", transfers, 8)
            stream.send(job)
            if n % 100 == 99:
                for _ in range(100):
                    completion = next(stream)
                    assert completion.HasField("result"), completion.error
        client.load("add_2").check()
