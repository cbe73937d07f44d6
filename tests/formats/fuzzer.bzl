"""A libFuzzer target, and the test that replays its seeds with any compiler."""

def fuzzer(name, deps):
    """Builds NAME.cc as NAME, for `tools/dev fuzz`, and as NAME_replay_test."""
    native.cc_library(
        name = name + "_entry",
        srcs = [name + ".cc"],
        deps = deps + [":fuzz_target"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name + "_entry"],
    )
    native.cc_test(
        name = name + "_replay_test",
        size = "small",
        data = ["//deploy:designs"],
        deps = [name + "_entry", ":replay"],
    )
