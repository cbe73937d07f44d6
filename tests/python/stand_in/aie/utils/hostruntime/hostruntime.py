import abc

import numpy as np

from aie import NEWEST, utils


class HostRuntimeError(Exception):
    pass


class KernelHandle:
    pass


class KernelResult(abc.ABC):
    def __init__(self, npu_time, trace_config=None):
        self.npu_time, self.trace_config = npu_time, trace_config

    @abc.abstractmethod
    def is_success(self): ...


class HostRuntime(abc.ABC):
    @abc.abstractmethod
    def load(self, npu_kernel): ...

    @abc.abstractmethod
    def run(self, kernel_handle, args): ...

    @abc.abstractmethod
    def device(self): ...

    def check_device_consistency(self):
        chosen = utils.hostruntime._CURRENT_DEVICE
        if chosen and type(chosen) is not type(self.device()):
            raise RuntimeError("the chosen device is not this one")

    def load_and_run(self, npu_kernel, run_args, **options):
        """A trace is one more buffer, whose bytes go to the config's `captured`."""
        handle, trace = self.load(npu_kernel, **options), npu_kernel.trace_config
        if trace:
            run_args.append(utils.tensor((trace.trace_size,), dtype=np.uint8))
        if NEWEST:
            result = self.run(handle, run_args, trace_config=trace, dispatch_insts=None)
        else:
            result = self.run(handle, run_args, trace_config=trace)
        if trace:
            trace.captured = run_args[-1].numpy().tobytes()
        return handle, result
