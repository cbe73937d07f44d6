"""`pytest --npud`, which runs mlir-aie's tests through npud, in every worker."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("npud").addoption(
        "--npud",
        action="store_true",
        help="make npud mlir-aie's default runtime and tensor class",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may import DefaultNPURuntime, so pytest_configure is late.
    if early_config.known_args_namespace.npud:
        _install()


def pytest_configure(config: pytest.Config) -> None:
    # The hook above is missed when a conftest.py names this plugin.
    if config.getoption("npud"):
        _install()


def _install() -> None:
    from . import iron

    try:
        iron.install()
    except ImportError as error:
        raise pytest.UsageError(f"--npud: {error}") from error
