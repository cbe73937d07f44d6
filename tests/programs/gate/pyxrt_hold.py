"""pyxrt tests that hold several contexts at once.

pyxrt_hold.py DESIGNS GENERATION CONTEXTS HOLD_MS
pyxrt_hold.py DESIGNS GENERATION cache DESIGN_COUNT ROUNDS

The second keeps a cache of $XRT_CONTEXT_CACHE_SIZE contexts, 32 by default, and
evicts one of its own whenever a creation fails.
"""

import array
import os
import sys
import time
from pathlib import Path

import pyxrt

ELEMENTS = 1024
TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE


class Adder:
    """A context for the design add_N."""

    def __init__(self, device, designs, generation, n):
        self.device, self.n = device, n
        self.folder = Path(designs, f"add_{n}", generation)
        xclbin = pyxrt.xclbin(str(self.folder / "final.xclbin"))
        device.register_xclbin(xclbin)
        context = pyxrt.hw_context(device, xclbin.get_uuid())
        self.kernel = pyxrt.kernel(context, xclbin.get_kernels()[0].get_name())

    def _buffer(self, data, flags, argument):
        bo = pyxrt.bo(self.device, len(data), flags, self.kernel.group_id(argument))
        bo.write(data, 0)
        bo.sync(TO_DEVICE)
        return bo

    def check(self):
        words = (self.folder / "insts.bin").read_bytes()
        data = array.array("i", range(ELEMENTS)).tobytes()
        instructions = self._buffer(words, pyxrt.bo.cacheable, 1)
        source = self._buffer(data, pyxrt.bo.host_only, 3)
        result = self._buffer(bytes(len(data)), pyxrt.bo.host_only, 4)
        run = self.kernel(3, instructions, len(words) // 4, source, result)
        assert run.wait() == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
        result.sync(FROM_DEVICE)
        expected = array.array("i", range(self.n, self.n + ELEMENTS))
        assert bytes(result.map()) == expected.tobytes()


class Cache:
    def __init__(self, designs, generation):
        self.source = (pyxrt.device(0), designs, generation)
        self.size = int(os.environ.get("XRT_CONTEXT_CACHE_SIZE", "32"))
        self.adders = {}

    def _evict(self):
        del self.adders[next(iter(self.adders))]

    def get(self, n):
        if n not in self.adders and len(self.adders) >= self.size:
            self._evict()
        while n not in self.adders:
            try:
                self.adders[n] = Adder(*self.source, n)
            except RuntimeError as error:
                if "CREATE_HWCTX" not in str(error) or not self.adders:
                    raise
                self._evict()
        return self.adders[n]


def main(designs, generation, mode, *numbers):
    if mode == "cache":
        cache = Cache(designs, generation)
        for n in list(range(int(numbers[0]))) * int(numbers[1]):
            cache.get(n).check()
    else:
        device = pyxrt.device(0)
        adders = [Adder(device, designs, generation, n) for n in range(int(mode))]
        time.sleep(int(numbers[0]) / 1000)
        for adder in adders:
            adder.check()
    print("PASS!")


if __name__ == "__main__":
    main(*sys.argv[1:])
