"""Gives MODULE.bazel the repositories that deps.bzl gives a WORKSPACE."""

load(":deps.bzl", "npud_dependencies")

def _system_libraries_impl(ctx):
    npud_dependencies()

    # Nothing here differs between hosts, so it stays out of users' lock files.
    return ctx.extension_metadata(reproducible = True)

system_libraries = module_extension(
    implementation = _system_libraries_impl,
    doc = "The host's libraries, each looked up only when a target needs it.",
)
