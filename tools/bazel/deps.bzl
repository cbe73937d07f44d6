"""npud's dependencies. Each is looked up only when a target needs it."""

load(":system_library.bzl", "system_library", "xrt_library")

_ABSEIL = ["absl_" + name for name in [
    "any_invocable",
    "cleanup",
    "cord",
    "hash",
    "inlined_vector",
    "random_random",
    "status",
    "statusor",
    "str_format",
    "strings",
    "synchronization",
    "time",
]]

# Repository name: (pkg-config modules, Debian package).
_LIBRARIES = {
    "abseil": (_ABSEIL, "libabsl-dev"),
    "cli11": (["CLI11"], "libcli11-dev"),
    "crypto": (["libcrypto"], "libssl-dev"),
    "gtest": (["gtest_main", "gmock"], "libgtest-dev and libgmock-dev"),
    "json": (["nlohmann_json"], "nlohmann-json3-dev"),
    "libelf": (["libelf"], "libelf-dev"),
    "prometheus": (["prometheus-cpp-core"], "prometheus-cpp-dev"),
    "protobuf": (["protobuf"], "libprotobuf-dev"),
    "pugixml": (["pugixml"], "libpugixml-dev"),
    "seccomp": (["libseccomp"], "libseccomp-dev"),
    "spdlog": (["spdlog"], "libspdlog-dev"),
    "systemd": (["libsystemd"], "libsystemd-dev"),
    "toml": (["tomlplusplus"], "libtomlplusplus-dev"),
    "xxhash": (["libxxhash"], "libxxhash-dev"),
}

def npud_dependencies(name = None):
    """Declares the repositories that npud's targets refer to.

    Args:
      name: unused.
    """
    xrt_library(name = "xrt")
    for repository, (modules, package) in _LIBRARIES.items():
        system_library(name = repository, modules = modules, package = package)
    system_library(
        name = "grpc",
        modules = ["grpc++", "protobuf"],
        package = "libgrpc++-dev",
        static_extras = ["-lgrpc++_reflection", "-lupb", "-laddress_sorting", "-lre2", "-lcares", "-lz"],
        static_modules = _ABSEIL + ["re2"],
        static_prefixes = ["grpc", "gpr", "upb", "address_sorting", "protobuf", "absl_", "re2"],
    )
