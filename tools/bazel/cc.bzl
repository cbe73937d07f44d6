"""cc_library and cc_test with a precompiled header, which halves their build.

Parsing Abseil, protobuf and the standard library is most of each file's time.
Code that must stay free of them, as in a preload, sets `precompiled = False`.
"""

# buildifier: disable=function-docstring-args
def cc_library(name, srcs = [], copts = [], deps = [], precompiled = True, **kwargs):
    """Like the native rule."""
    if precompiled and [source for source in srcs if source.endswith(".cc")]:
        tests = [source for source in srcs if source.endswith("_test.cc")]
        header = "test" if tests else "library"
        copts = copts + ["-include%s.pch.h" % header]
        deps = deps + [Label("//tools/bazel/pch:" + header)]
    native.cc_library(name = name, srcs = srcs, copts = copts, deps = deps, **kwargs)

def cc_test(name, copts = [], deps = [], **kwargs):
    """Like the native rule."""
    native.cc_test(
        name = name,
        copts = copts + ["-includetest.pch.h"],
        deps = deps + [Label("//tools/bazel/pch:test")],
        **kwargs
    )
