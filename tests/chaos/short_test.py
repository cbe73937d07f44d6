"""A few seconds of chaos on each driver family."""

import pytest

from tests.chaos import chaos
from tests.daemon.rig import FAMILIES


@pytest.mark.parametrize("seed, driver", list(enumerate(FAMILIES)))
def test_chaos(seed, driver):
    print(chaos.run(seed, jobs=2000, rounds=2, driver=driver))
