"""npud with its Python client, for tests that also run on Linux's driver."""

import npud
import numpy as np
import pytest

from tests.daemon import rig
from tests.harness import DESIGNS, wait_for_fast_path
from tests.npusim.rig import Puppet

only, unhealthy = pytest.mark.only, pytest.mark.unhealthy
# A run outlives its process on the first, and only the first runs full ELFs.
NEW, OLD = "mainline-0.10", "mainline-0.1"
RAMP = np.arange(1024, dtype=np.int32)


class Rig(rig.Rig):
    def start_npud(self, *flags):
        """Starts fewer processes than usual, since each takes an emulator seconds."""
        (self.dir / "npud.log").write_text("")
        self.spawn_npud("--spare-workers", 0, *flags)
        self._stack.callback(lambda: print(self.log[-20000:]))
        self.await_log("serving")
        self.until_device("ready")
        return self

    def npu(self, **options):
        return self._stack.enter_context(npud.connect(self.socket, **options))

    def puppet(self, *flags):
        """A raw_device.py under the gate, with a device d and buffers a and b."""
        command = ["python3", "-B", "-m", "tests.npusim.raw_device"]
        puppet = Puppet(self.start("npuctl", "exec", *flags, "--", *command))
        return puppet.do("d = Device(); a = d.buffer().fill(1); b = d.buffer()")

    def design(self, name):
        return DESIGNS / name / self.device

    def adder(self, npu, n=1, **options):
        """A job that adds n to its array, and that array."""
        data = npu.array(RAMP)
        return npu.load(self.design(f"add_{n}")).bind(data, data, **options), data

    def check(self):
        """Runs one job as a new client."""
        with self.npu() as npu:
            job, data = self.adder(npu)
            job.run()
            assert (data == RAMP + 1).all()


def until_fast(job):
    """Repeats a job until it takes the ring, and returns how often it ran."""
    results = []

    def burst():
        results.extend(future.result() for future in [job.submit() for _ in range(8)])
        return results[-1].fast_path

    wait_for_fast_path(burst)
    return len(results)
