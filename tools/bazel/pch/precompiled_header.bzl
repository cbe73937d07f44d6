"""Precompiles a header with the flags that its users will have."""

def _precompiled_header_impl(ctx):
    # g++ looks for NAME.gch beside the NAME that it finds, so both are outputs.
    header = ctx.actions.declare_file(ctx.label.name + ".pch.h")
    ctx.actions.write(header, '#include "%s"\n' % ctx.files.hdrs[0].path)
    outputs = [header]
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    if toolchain.compiler == "gcc":
        outputs.append(ctx.actions.declare_file(header.basename + ".gch"))
        features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
        flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts
        ctx.actions.run(
            executable = toolchain.compiler_executable,
            arguments = ["-xc++-header"] + cc_common.get_memory_inefficient_command_line(
                feature_configuration = features,
                action_name = "c++-compile",
                variables = cc_common.create_compile_variables(
                    feature_configuration = features,
                    cc_toolchain = toolchain,
                    source_file = header.path,
                    output_file = outputs[1].path,
                    user_compile_flags = flags,
                    quote_include_directories = depset(["."]),
                    system_include_directories = context.system_includes,
                    preprocessor_defines = context.defines,
                    use_pic = True,
                ),
            ),
            inputs = depset([header] + ctx.files.hdrs, transitive = [context.headers, toolchain.all_files]),
            outputs = outputs[1:],
            mnemonic = "CppPrecompile",
            use_default_shell_env = True,
        )
    own = CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset(outputs + ctx.files.hdrs),
        quote_includes = depset([header.dirname]),
    ))

    # It passes on nothing to link, so a target must still list what it calls.
    return [
        DefaultInfo(files = depset(outputs)),
        cc_common.merge_cc_infos(cc_infos = [own, CcInfo(compilation_context = context)]),
    ]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    doc = "Provides NAME.pch.h, which includes the first of `hdrs`. Where the flags differ, g++ just parses it.",
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = [".h"]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
