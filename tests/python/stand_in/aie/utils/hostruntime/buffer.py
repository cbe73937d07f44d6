from aie import NEWEST

if not NEWEST:
    raise ModuleNotFoundError(__name__)


class Storage:
    """Keeps one state for a whole allocation, where the real one has ranges."""

    def __init__(self, transport, nbytes, device, granule):
        self.transport, self.nbytes, self.device = transport, nbytes, device

    def move(self, device):
        if device != self.device:
            way = {"npu": self.transport.to_device, "cpu": self.transport.from_device}
            way[device](0, self.nbytes)
            self.device = device
