from types import SimpleNamespace

from aie import NEWEST

from . import hostruntime

_DefaultNPURuntime = None
_chosen = SimpleNamespace(tensor_class=None)


def __getattr__(name):
    if name != "DefaultNPURuntime":
        raise AttributeError(name)
    return _DefaultNPURuntime


def set_tensor_class(cls):
    _chosen.tensor_class = cls


def tensor(*arguments, **options):
    return _chosen.tensor_class(*arguments, **options)


def set_current_device(device):
    hostruntime._CURRENT_DEVICE = device


def get_current_device():
    return hostruntime._CURRENT_DEVICE or _DefaultNPURuntime.device()


class NPUKernel:
    def __init__(
        self,
        xclbin_path=None,
        insts_path=None,
        device_index=0,
        kernel_name="MLIR_AIE",
        trace_config=None,
        elf_path=None,
        params_path=None,
        init_kernel_name=None,
        from_the_future=None,
    ):
        self.xclbin_path, self.insts_path = xclbin_path, insts_path
        self._device_index, self.kernel_name = device_index, kernel_name
        self.trace_config = trace_config
        if NEWEST:
            self.elf_path, self.params_path = elf_path, params_path
            self.init_kernel_name = init_kernel_name
            self._from_the_future = from_the_future

    def __call__(self, *arguments, **options):
        return _DefaultNPURuntime.load_and_run(self, list(arguments), **options)
