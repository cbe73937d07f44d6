"""cc_library and cc_test with a precompiled header, which halves their build.

Parsing library headers is most of each file's time. A library gets protobuf's
too only if its `deps` name protobuf, gRPC or a target in //proto. Code that must
stay free of Abseil, as in a preload, sets `precompiled = False`.

The header hides missing includes; `tools/dev check includes` finds them.
"""

load("@rules_cc//cc:defs.bzl", plain_library = "cc_library", plain_test = "cc_test")

# Its toolchain and flags are unknown, so such a project gets no header.
_IN_ANOTHER_PROJECT = Label(":cc.bzl").workspace_root != ""

def _declare(rule, header, copts = [], deps = [], **kwargs):
    if header and not _IN_ANOTHER_PROJECT:
        copts = copts + ["-include%s.pch.h" % header]
        deps = deps + ["//tools/bazel/pch:" + header]
    rule(copts = copts, deps = deps, **kwargs)

def _header_for(srcs, deps):
    if not any([source.endswith(".cc") for source in srcs]):
        return None
    if any([source.endswith("_test.cc") for source in srcs]):
        return "test"
    if any([dep.startswith(("//proto:", "@npud_protobuf", "@npud_grpc")) for dep in deps]):
        return "protobuf"
    return "library"

def cc_library(name, srcs = [], deps = [], precompiled = True, **kwargs):
    header = _header_for(srcs, deps) if precompiled else None
    _declare(plain_library, header, name = name, srcs = srcs, deps = deps, **kwargs)

def cc_test(name, **kwargs):
    _declare(plain_test, "test", name = name, **kwargs)
