"""Lays files out as they are installed, so that programs find their libraries."""

def _installed_impl(ctx):
    outputs = []
    for target, destination in ctx.attr.files.items():
        for source in target.files.to_list():
            path = destination + source.basename if destination.endswith("/") else destination
            outputs.append(ctx.actions.declare_file("root/" + path))
            ctx.actions.run(
                executable = "cp",
                arguments = ["-L", source.path, outputs[-1].path],
                inputs = [source],
                outputs = [outputs[-1]],
                mnemonic = "Install",
                use_default_shell_env = True,
            )
    return DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))

installed = rule(
    implementation = _installed_impl,
    doc = "Copies files below the package's `root/`. A destination that ends in `/` is a folder.",
    attrs = {"files": attr.label_keyed_string_dict(allow_files = True)},
)
