"""End-to-end tests, which drive the installed programs from pytest."""

def pytest_test(name, data, size = "medium", **kwargs):
    """Runs NAME.py with the //deploy targets in `data` on PATH."""
    native.sh_test(
        name = name,
        srcs = ["//tools/bazel:pytest.sh"],
        args = ["$(rootpath %s.py)" % name],
        data = data + [name + ".py", "//tests:harness"],
        size = size,
        **kwargs
    )
