"""Builds a target, and all that it depends on, without sanitizers."""

_FLAGS = ["//command_line_option:copt", "//command_line_option:linkopt"]

def _without_sanitizers_impl(settings, _attr):
    return {
        name: [flag for flag in settings[name] if "sanitize" not in flag]
        for name in _FLAGS
    }

_without_sanitizers = transition(
    implementation = _without_sanitizers_impl,
    inputs = _FLAGS,
    outputs = _FLAGS,
)

def _unsanitized_impl(ctx):
    return DefaultInfo(files = ctx.attr.target[0].files)

unsanitized = rule(
    implementation = _unsanitized_impl,
    doc = "The target's files. Outside a sanitized build, nothing is built twice.",
    attrs = {"target": attr.label(cfg = _without_sanitizers, mandatory = True)},
)
