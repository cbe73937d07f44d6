"""A libFuzzer target, and the test that replays inputs with any compiler."""

def fuzzer(name, deps, replay = "//tests/fuzz:random_replay"):
    """Builds NAME.cc as NAME, for `tools/dev fuzz`, and as NAME_replay_test."""
    native.cc_library(
        name = name + "_entry",
        srcs = [name + ".cc"],
        deps = deps + ["//tests/fuzz:fuzz_target"],
        alwayslink = True,
        testonly = True,
    )
    native.cc_binary(
        name = name,
        linkopts = ["-fsanitize=fuzzer"],
        testonly = True,
        tags = ["fuzzer", "manual"],
        deps = [name + "_entry"],
    )
    native.cc_test(
        name = name + "_replay_test",
        size = "small",
        deps = [name + "_entry", replay],
    )
