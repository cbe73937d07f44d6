workspace(name = "npud")

load("//tools/bazel:deps.bzl", "npud_dependencies")

npud_dependencies()

# Bazel's built-in rules load these three. npud needs only what Bazel 7 has built
# in, so small shims stand in for them and a build needs no network.
[
    local_repository(
        name = name,
        path = "tools/bazel/shims/" + name,
    )
    for name in [
        "bazel_skylib",
        "rules_cc",
        "rules_python",
    ]
]
