"""Runs this folder's tests on the module in the driver check, and else on npusim."""

import os

import pytest

from tests.driver import module

ON_MODULE = "NPUD_TEST_MODULE" in os.environ
MACHINES = (
    [module.identify()]
    if ON_MODULE
    else [(d, f) for f in ("mainline-0.10", "mainline-0.1") for d in ("npu2", "npu1")]
)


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


@pytest.fixture(params=MACHINES, ids="-".join)
def machine(request):
    return request.param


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
