"""Runs this folder's tests on the module in the driver check, and else on npusim."""

import pytest

from tests.driver import module
from tests.driver.module import ON_MODULE

# Most tests run on the first two.
MACHINES = [
    ("npu2", "mainline-0.10"),
    ("npu1", "mainline-0.1"),
    ("npu1", "mainline-0.10"),
    ("npu2", "mainline-0.1"),
]
# Only npusim stands in for these.
OTHER_MACHINES = [
    (device, driver)
    for device in ("npu1", "npu2")
    for driver in ("staging", "mainline", "mainline-old", "out-of-tree")
]


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*names): needs this generation or driver")
    config.addinivalue_line("markers", "unhealthy: may make the kernel log errors")
    config.addinivalue_line("markers", "everywhere: runs on all four machines")
    config.addinivalue_line("markers", "families: on npusim's other drivers too")
    config.addinivalue_line("markers", "last: may leave the module of no more use")


def pytest_collection_modifyitems(items):
    def applies(item):
        machine = item.callspec.params["machine"]
        fits = all({*machine} >= {*mark.args} for mark in item.iter_markers("only"))
        return fits and (not ON_MODULE or machine == module.identify())

    items[:] = filter(applies, items)
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


def pytest_generate_tests(metafunc):
    count = None if metafunc.definition.get_closest_marker("everywhere") else 2
    others = (
        OTHER_MACHINES if metafunc.definition.get_closest_marker("families") else []
    )
    metafunc.parametrize("machine", MACHINES[:count] + others, ids="-".join)


@pytest.fixture
def start(request, machine):
    """Enters a rig of the given class for the rest of the test."""

    def enter(rig_class, *arguments, **options):
        bases = (module.OnModule, rig_class) if ON_MODULE else (rig_class,)
        device, driver = machine
        rig = type("Rig", bases, {})(
            *arguments, device=device, driver=driver, **options
        )
        rig.driver = driver
        request.addfinalizer(rig.__exit__)
        rig.__enter__()
        healthy = not request.node.get_closest_marker("unhealthy")
        request.addfinalizer(lambda: check_kernel_log(rig, healthy))
        return rig

    return enter


def check_kernel_log(rig, healthy):
    errors = rig.report()["kernel_errors"]
    module.OnModule.needs_reload = errors > 0
    assert not (healthy and errors), "the kernel logged an error"
