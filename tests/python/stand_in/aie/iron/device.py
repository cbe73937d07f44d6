from aie import NEWEST


class NPU1:
    pass


class NPU2:
    pass


if NEWEST:

    def from_name(name, n_cols):
        return {"npu1": NPU1, "npu2": NPU2}[name]()
