"""C++ code from .proto files, by the host's protoc so that it matches the host's runtime."""

load(":cc.bzl", "cc_library")

def _generate(name, src, imports, outs, flags):
    native.genrule(
        name = name + "_gen",
        srcs = [src] + imports,
        outs = outs,
        cmd = "file=./$(location %s); root=$${file%%/%s/*}; protoc -I$$root %s=$(GENDIR)/$$root $$file" % (src, native.package_name(), flags),
    )

def cc_proto(name, src, imports = [], deps = [], **kwargs):
    """The messages of `src`, which imports the files in `imports`."""
    stem = src.removesuffix(".proto") + ".pb"
    _generate(name, src, imports, [stem + ".cc", stem + ".h"], "--cpp_out")
    cc_library(name = name, srcs = [stem + ".cc"], hdrs = [stem + ".h"], deps = deps + ["@npud_protobuf"], **kwargs)

# buildifier: disable=function-docstring-args
def cc_grpc(name, src, deps, imports = [], **kwargs):
    """The services of `src`. `deps` holds its cc_proto."""
    stem = src.removesuffix(".proto") + ".grpc.pb"
    plugin = "--plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) --grpc_out"
    _generate(name, src, imports, [stem + ".cc", stem + ".h"], plugin)
    cc_library(name = name, srcs = [stem + ".cc"], hdrs = [stem + ".h"], deps = deps + ["@npud_grpc"], **kwargs)
