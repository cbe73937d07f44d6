"""Repository rules that expose the host's libraries as `@NAME`."""

_LIBRARY = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "{name}",
    hdrs = glob(["include*/**"], allow_empty = True),
    includes = {includes},
    defines = {defines},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

_STATIC = """
# List this first in the deps, to link the library's archives if there are any.
cc_library(
    name = "{name}",
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _pkg_config(ctx, *args):
    """Returns pkg-config's words, or None if it fails or is missing."""
    tool = ctx.which("pkg-config")
    result = ctx.execute([tool] + list(args)) if tool else None
    if not result or result.return_code != 0:
        return None
    return [word for word in result.stdout.strip().split(" ") if word]

def _library(ctx, cflags, libs):
    directories = [flag[2:] for flag in cflags if flag.startswith("-I")]
    includes = []
    for directory in directories:
        if ctx.path(directory).exists:
            includes.append("include%d" % len(includes))
            ctx.symlink(directory, includes[-1])
    rpaths = ["-Wl,-rpath," + flag[2:] for flag in libs if flag.startswith("-L")]
    return _LIBRARY.format(
        # A module extension puts a prefix before the repository's name.
        name = ctx.name.replace("~", "+").split("+")[-1],
        includes = includes,
        defines = [flag[2:] for flag in cflags if flag.startswith("-D")],
        linkopts = ["-Wl,--as-needed"] + libs + rpaths,
    )

def _find_archive(ctx, libdir, name):
    """Returns the archive's path, or None. Debian's grpc.pc names the wrong libdir."""
    if ctx.path(libdir + "/" + name).exists:
        return libdir + "/" + name
    compiler = ctx.which("gcc")
    found = ctx.execute([compiler, "-print-file-name=" + name]).stdout.strip() if compiler else ""
    return str(ctx.path(found)) if found.startswith("/") else None

def _fit_a_shared_library(ctx, archives):
    whole = ["-Wl,--whole-archive"] + archives + ["-Wl,--no-whole-archive"]
    flags = ["-shared", "-Wl,-z,muldefs,-z,text,--exclude-libs,ALL", "-o", "probe.so"]
    linked = ctx.execute([ctx.which("gcc")] + flags + whole).return_code == 0
    ctx.delete("probe.so")
    return linked

def _static_linkopts(ctx, libs, prefixes, for_shared_library):
    """Names the archives among `libs`; nothing unless every required one will do."""
    libdir = _pkg_config(ctx, "--variable=libdir", ctx.attr.modules[0])[0]
    archives, shared = {}, {}
    for flag in libs:
        if not flag.startswith("-l"):
            continue
        if any([flag[2:].startswith(prefix) for prefix in prefixes]):
            archives["lib%s.a" % flag[2:]] = True
        else:
            shared[flag] = True
    paths = [_find_archive(ctx, libdir, archive) for archive in archives]
    if not all(paths) or (for_shared_library and not _fit_a_shared_library(ctx, paths)):
        return []
    group = ["-Wl,--start-group"] + paths + ["-Wl,--end-group"]
    return group + ["-Wl,--as-needed"] + shared.keys()

def _system_library_impl(ctx):
    modules = ctx.attr.modules
    libs = _pkg_config(ctx, "--libs", *modules)
    if libs == None:
        fail("pkg-config cannot find %s: install %s, or build with tools/dev" %
             (", ".join(modules), ctx.attr.package))
    build = _library(ctx, _pkg_config(ctx, "--cflags", *modules), libs)
    for name, prefixes in (("static", ctx.attr.static_prefixes), ("embedded", ctx.attr.embedded_prefixes)):
        if not prefixes:
            continue
        closure = _pkg_config(ctx, "--static", "--libs", *(ctx.attr.static_modules or modules))
        libs = closure + ctx.attr.static_extras if closure else None
        linkopts = _static_linkopts(ctx, libs, prefixes, name == "embedded") if libs else []
        build += _STATIC.format(name = name, linkopts = linkopts)
    ctx.file("BUILD.bazel", build)

system_library = repository_rule(
    implementation = _system_library_impl,
    doc = "A library found through pkg-config.",
    attrs = {
        "embedded_prefixes": attr.string_list(doc = "Libraries that `:embedded` takes as archives, for a shared library."),
        "modules": attr.string_list(mandatory = True),
        "package": attr.string(doc = "The Debian package to suggest.", mandatory = True),
        "static_extras": attr.string_list(doc = "Link flags that the .pc files omit."),
        "static_modules": attr.string_list(doc = "The modules for `:static` and `:embedded`, if they differ."),
        "static_prefixes": attr.string_list(doc = "Libraries that `:static` takes as archives, for a program."),
    },
    environ = ["PKG_CONFIG_PATH", "NPUD_DEV_INSIDE"],
    configure = True,
)

def _xrt_impl(ctx):
    result = ctx.execute([ctx.path(ctx.attr._finder)])
    if result.return_code != 0:
        fail(result.stderr.strip())
    include, lib, bin = result.stdout.strip().split("\n")
    cflags = [] if include == "/usr/include" else ["-I" + include]
    search = [] if lib.startswith("/usr/lib") else ["-L" + lib]
    build = _library(ctx, cflags, search + ["-lxrt_coreutil", "-luuid"])
    ctx.file("BUILD.bazel", build)
    ctx.file("paths.bzl", "XRT_BIN = %r\nXRT_INCLUDE = %r\nXRT_LIB = %r\n" % (bin, include, lib))

xrt_library = repository_rule(
    implementation = _xrt_impl,
    doc = "XRT, wherever find_xrt.sh finds it. `@npud_xrt//:paths.bzl` names its folders.",
    attrs = {"_finder": attr.label(default = Label("//tools/bazel:find_xrt.sh"))},
    environ = ["PKG_CONFIG_PATH", "XILINX_XRT", "NPUD_DEV_INSIDE"],
    configure = True,
)
