"""Runs this folder's tests on the module in the driver check, and else on npusim."""

import os

import pytest

from tests.driver import module

ON_MODULE = "NPUD_TEST_MODULE" in os.environ
MACHINES = [
    ("npu2", "mainline-0.10"),
    ("npu1", "mainline-0.1"),
    ("npu1", "mainline-0.10"),
    ("npu2", "mainline-0.1"),
]


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*names): needs this generation or driver")
    config.addinivalue_line("markers", "unhealthy: may make the kernel log errors")
    config.addinivalue_line("markers", "last: may leave the module of no more use")


def pytest_collection_modifyitems(items):
    def applies(item):
        machine = {*item.callspec.params["machine"]}
        return all(machine >= {*mark.args} for mark in item.iter_markers("only"))

    items[:] = filter(applies, items)
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


def pytest_generate_tests(metafunc):
    # Two of them are enough for npud. npusim must match the module on all.
    count = None if "conformance" in metafunc.module.__name__ else 2
    machines = [module.identify()] if ON_MODULE else MACHINES[:count]
    metafunc.parametrize("machine", machines, ids="-".join)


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
    assert not (healthy and errors), "the kernel logged an error"
