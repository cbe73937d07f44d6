"""As xrt_many.cc, on pyxrt or on ioctls alone.

many.py pyxrt|raw DESIGNS GENERATION CONTEXTS PASSES THREADS FORM...

The raw program has only the forms plain and runlist.
"""

import array
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ELEMENTS = 1024


def ramp(first):
    return array.array("i", range(first, first + ELEMENTS)).tobytes()


def on_pyxrt(designs, generation):
    import pyxrt

    device = pyxrt.device(0)
    to_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
    from_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE

    def load_kernel(form, n):
        """The context, its kernel, what that adds, and its first arguments."""
        if form == "full-elf":
            elf = pyxrt.elf(f"{designs}/full_elf_pair/npu2/design.elf")
            context = pyxrt.hw_context(device, elf)
            return context, pyxrt.ext.kernel(context, "ADD_TWO:sequence"), 2, []
        folder = Path(designs, f"add_{n % 32}", generation)
        xclbin = pyxrt.xclbin(str(folder / "final.xclbin"))
        device.register_xclbin(xclbin)
        context = pyxrt.hw_context(device, xclbin.get_uuid())
        name = xclbin.get_kernels()[0].get_name()
        if form == "elf":
            module = pyxrt.module(pyxrt.elf(f"{designs}/opaque/{generation}/insts.elf"))
            return context, pyxrt.ext.kernel(context, module, name), n % 32, [3, 0, 0]
        kernel = pyxrt.kernel(context, name)
        words = (folder / "insts.bin").read_bytes()
        code = pyxrt.bo(device, len(words), pyxrt.bo.cacheable, kernel.group_id(1))
        code.write(words, 0)
        code.sync(to_device)
        return context, kernel, n % 32, [3, code, len(words) // 4]

    def load(form, n):
        context, kernel, addend, arguments = load_kernel(form, n)
        a, b = (pyxrt.bo(device, 4 * ELEMENTS, pyxrt.bo.host_only, 0) for _ in "ab")

        def check(first):
            a.write(ramp(first), 0)
            a.sync(to_device)
            run = pyxrt.run(kernel)
            for index, value in enumerate([*arguments, a, b]):
                run.set_arg(index, value)
            if form == "runlist":
                runlist = pyxrt.runlist(context)
                runlist.add(run)
                runlist.execute()
                runlist.wait()
            else:
                run.start()
                run.wait2()
            b.sync(from_device)
            assert bytes(b.map()) == ramp(first + addend)

        return check

    return load


def on_ioctls(designs, generation):
    from tests.npusim.raw_device import Device

    device = Device()

    def load(form, n):
        context, a, b = device.load("add", n), device.buffer(), device.buffer()
        packet = context.packet(a, b)
        points = []

        def check(first):
            a.memory[:] = ramp(first)
            run = (
                context.chain([packet]) if form == "runlist" else context.submit(packet)
            )
            assert run.wait() == "COMPLETED" and b.memory[:] == ramp(first + n)
            assert run.point == len(points)
            points.append(run.point)

        return check

    return load


def main(runtime, designs, generation, count, passes, threads, *forms):
    load = {"pyxrt": on_pyxrt, "raw": on_ioctls}[runtime](designs, generation)

    def share(first):
        numbers = range(first, int(count), int(threads))
        checks = [load(forms[n % len(forms)], n) for n in numbers]
        for number in range(int(passes)):
            for check in checks:
                check(1000 * number)

    with ThreadPoolExecutor(int(threads)) as pool:
        list(pool.map(share, range(int(threads))))
    print("PASS!")


if __name__ == "__main__":
    main(*sys.argv[1:])
