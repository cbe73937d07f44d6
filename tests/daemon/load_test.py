"""Many clients at once, judged by the device's own counts."""

import pytest

from tests.daemon.rig import Rig

CLIENTS = 24
JOBS = 40


@pytest.mark.parametrize("device, limit", [("npu1", 6), ("npu2", 16)])
def test_24_parallel_clients(device, limit):
    with Rig(device=device, create_ms=4, wedge_on_overlap=1) as rig:
        rig.run_load(CLIENTS, kernels=4, jobs=JOBS)
        report = rig.assert_orderly(limit)
        assert report["runs"] == CLIENTS * JOBS
        assert report["contexts_created"] > 2 * limit
        assert report["stray_accesses"] == 0
        assert rig.state().counters.jobs_failed == 0
