"""Published designs run on npusim and stay inside their buffers."""

import random
import re

import pytest

from tests.harness import CORPUS, DESIGNS, manifest, needs_corpus
from tests.npusim.rig import Rig

pytestmark = needs_corpus
ROWS = manifest()
WITH_EXTENTS = [row for row in ROWS if ":" in row["derived_bytes_per_arg"]]
WITH_STREAMS = {row["directory"] for row in ROWS if "insts" in row["file"]}


def name(row):
    return f"{row['directory']}/{row['file']}"


def generation(row):
    return re.search("npu[12]", row["directory"])[0]


@pytest.mark.parametrize("row", WITH_EXTENTS, ids=map(name, WITH_EXTENTS))
def test_a_stream_fills_exactly_its_extents(row):
    folder = CORPUS / row["directory"]
    xclbin = folder / "final.xclbin"
    if not xclbin.exists():
        xclbin = DESIGNS / "opaque" / generation(row) / "final.xclbin"
    extents = re.findall(r"(\d+):(\w+?)(\d+)", row["derived_bytes_per_arg"])
    sizes = {n: int(size) for n, _, size in extents}
    inputs = {n: random.Random(n).randbytes(size) for n, size in sizes.items()}
    with Rig(generation(row)) as rig:
        stream = folder / row["file"]
        results = rig.xrt_run(xclbin, stream, inputs, sizes)
        for (n, access, _), result in zip(extents, results, strict=True):
            assert (result != inputs[n]) == ("W" in access)
            if access == "W":
                assert result[-4:] != inputs[n][-4:]
        if (elf := folder / "derived-insts.elf").exists():
            assert rig.xrt_run(xclbin, elf, inputs, sizes) == results
        if "-dpu-" in row["directory"]:
            assert rig.xrt_run(xclbin, stream, inputs, sizes, "--opcode=2") == results
        assert rig.report()["stray_accesses"] == 0

        n = extents[0][0]
        rig.xrt_run(xclbin, stream, {}, sizes | {n: sizes[n] - 4}, expect=None)
        assert rig.report()["stray_accesses"] > 0


ALONE = [
    row
    for row in ROWS
    if row["file"] == "final.xclbin"
    and row["directory"].startswith("npu")
    and row["directory"] not in WITH_STREAMS
]


@pytest.mark.parametrize("row", ALONE, ids=map(name, ALONE))
def test_an_xclbin_alone_runs_one_of_our_streams(row):
    with Rig(generation(row)) as rig:
        stream = rig.design("copy")[1]
        (output,) = rig.xrt_run(CORPUS / name(row), stream, {0: bytes(4096)}, {1: 4096})
        assert len(set(output)) > 200
        assert rig.report()["stray_accesses"] == 0


def test_the_full_elf_gives_the_same_bytes_each_time():
    job = (CORPUS / "npu2-full-elf-square/design.elf", None, {0: bytes(131072)})
    with Rig() as rig:
        flags = ["--kernel", "main:square_kernel"]
        (output,) = rig.xrt_run(*job, {1: 131072}, *flags)
        assert len(set(output[-4096:])) > 200
        assert rig.xrt_run(*job, {1: 131072}, *flags, "--runlist", "--repeat=2") == [
            output
        ]
        assert rig.report()["stray_accesses"] == 0


def test_a_stream_that_binds_no_buffer_writes_nothing():
    folder = CORPUS / "npu2-broken-unpatched"
    with Rig() as rig:
        job = (folder / "final.xclbin", folder / "insts.bin", {}, {0: 4096, 1: 4096})
        assert rig.xrt_run(*job) == [bytes(4096)] * 2
