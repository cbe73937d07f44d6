"""Many clients at once, judged by the device's own counts."""

import pytest

from tests.daemon.rig import Rig
from tests.harness import PATIENCE

CLIENTS = 24
JOBS = 40


@pytest.mark.parametrize("device, limit", [("npu1", 6), ("npu2", 16)])
def test_24_parallel_clients(device, limit):
    with Rig(device=device, create_ms=4, wedge_on_overlap=1) as rig:
        clients = [
            rig.load_client(seed, 4, JOBS, group="ci" if seed % 4 == 0 else "")
            for seed in range(CLIENTS)
        ]
        for client in clients:
            assert client.wait(PATIENCE) == 0, client.stderr.read()
            assert client.stdout.read().count(".") == JOBS, client.stderr.read()
        report = rig.assert_orderly(limit)
        assert report["runs"] == CLIENTS * JOBS
        assert report["contexts_created"] > 2 * limit
        assert report["stray_accesses"] == 0
        assert rig.state().counters.jobs_failed == 0
