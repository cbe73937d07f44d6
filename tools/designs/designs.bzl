"""Generates the project's test designs straight into the install tree."""

load("@npud_xrt//:paths.bzl", "XRT_BIN", "XRT_LIB")

def _installed_designs_impl(ctx):
    folder = ctx.actions.declare_directory("root/" + ctx.attr.destination)
    ctx.actions.run_shell(
        command = 'PATH="$1:$PATH" LD_LIBRARY_PATH="$2" python3 -B -m tools.designs.generate "$3"',
        arguments = [XRT_BIN, XRT_LIB, folder.path],
        inputs = ctx.files._generator,
        outputs = [folder],
        mnemonic = "Designs",
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

installed_designs = rule(
    implementation = _installed_designs_impl,
    doc = "Fills `destination`, below the package's `root/`, with one folder per design.",
    attrs = {
        "destination": attr.string(mandatory = True),
        "_generator": attr.label(default = Label("//tools/designs:generator")),
    },
)
