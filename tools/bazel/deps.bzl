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
    "npud_abseil": (_ABSEIL, "libabsl-dev"),
    "npud_cli11": (["CLI11"], "libcli11-dev"),
    "npud_crypto": (["libcrypto"], "libssl-dev"),
    "npud_gtest": (["gtest_main", "gmock"], "libgtest-dev and libgmock-dev"),
    "npud_json": (["nlohmann_json"], "nlohmann-json3-dev"),
    "npud_libelf": (["libelf"], "libelf-dev"),
    "npud_prometheus": (["prometheus-cpp-core"], "prometheus-cpp-dev"),
    "npud_protobuf": (["protobuf"], "libprotobuf-dev"),
    "npud_rapidjson": (["RapidJSON"], "rapidjson-dev"),
    "npud_seccomp": (["libseccomp"], "libseccomp-dev"),
    "npud_spdlog": (["spdlog"], "libspdlog-dev"),
    "npud_sqlite": (["sqlite3"], "libsqlite3-dev"),
    "npud_systemd": (["libsystemd"], "libsystemd-dev"),
    "npud_toml": (["tomlplusplus"], "libtomlplusplus-dev"),
    "npud_xxhash": (["libxxhash"], "libxxhash-dev"),
}

def npud_dependencies(name = None):
    """Declares the repositories that npud's targets refer to.

    Args:
      name: unused.
    """
    xrt_library(name = "npud_xrt")
    for repository, (modules, package) in _LIBRARIES.items():
        system_library(name = repository, modules = modules, package = package)
    system_library(
        name = "npud_pugixml",
        modules = ["pugixml"],
        package = "libpugixml-dev",
        static_prefixes = ["pugixml"],
    )

    # Each shared library costs a process about 0.1 ms as it starts, and gRPC's TLS
    # costs 4 ms, though npud speaks only over Unix sockets.
    # Of libcrypto, only our own SHA-256 is then used.
    grpc_parts = ["grpc", "gpr", "upb", "address_sorting", "cares", "crypto"]
    system_library(
        name = "npud_grpc",
        modules = ["grpc++", "protobuf"],
        package = "libgrpc++-dev",
        static_extras = ["-lgrpc++_reflection", "-lupb", "-laddress_sorting", "-lre2", "-lcares", "-lcrypto", "-lz"],
        static_modules = ["grpc++_unsecure", "protobuf", "re2"] + _ABSEIL,
        static_prefixes = grpc_parts + ["protobuf", "absl_", "re2"],
        embedded_prefixes = grpc_parts,
    )
