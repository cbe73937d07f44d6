"""The long chaos run. $NPUD_CHAOS_SEED chooses another."""

import os

import pytest

from tests.chaos import chaos
from tests.daemon.rig import FAMILIES

SEED = int(os.environ.get("NPUD_CHAOS_SEED", "1"))
MACHINES = [*(("npu2", driver) for driver in FAMILIES), ("npu1", "staging")]


@pytest.mark.parametrize("device, driver", MACHINES)
def test_chaos(device, driver, capsys):
    seed = SEED * 100 + 10 * MACHINES.index((device, driver))
    figures = chaos.run(seed, jobs=25_000, rounds=9, device=device, driver=driver)
    with capsys.disabled():
        print(f"\n{device} {driver}: {figures}")
