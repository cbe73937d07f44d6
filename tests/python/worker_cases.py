"""What each pytest-xdist worker runs: 20 designs, checked against pyxrt's bytes."""

import os
from pathlib import Path

import numpy as np
import pytest
from aie.utils import NPUKernel, tensor

from tests.harness import DESIGNS


@pytest.mark.parametrize("n", range(20))
def test_design(worker_id, n):
    reference = Path(os.environ["REFERENCE"])
    worker = int(worker_id.removeprefix("gw"))
    name = {0: "opaque", 1: "transpose"}.get(n, f"add_{(worker + n) % 32}")
    folder = DESIGNS / name / "npu1"
    source = tensor(np.fromfile(reference / "input", np.int32))
    out = tensor((1024,), dtype=np.int32)
    NPUKernel(folder / "final.xclbin", folder / "insts.bin")(source, out)
    assert out.numpy().tobytes() == (reference / name).read_bytes()
