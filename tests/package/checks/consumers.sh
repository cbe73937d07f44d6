#!/usr/bin/env bash
# Builds and runs the vector add as another project would: from the Debian
# packages, from the tarball, and with Bazel through WORKSPACE and through
# MODULE.bazel. It needs a mount namespace of its own. Usage: consumers.sh WORK,
# where WORK holds packages/ and the clone npud/.
set -euo pipefail
readonly work=$1 packages=$1/packages shims=$1/npud/tools/bazel/shims
cd "$work"

# Usage: run PREFIX PROGRAM [SUM]
run() {
  "$1/bin/npusim" -- "$1/bin/npud" -- "$2" "$1/share/npud/designs/vector_add" |
    grep -Fx "sum[100] = ${3:-200.5} (simulated)"
}

build_and_run() {
  local prefix=$1 flags
  echo "== pkg-config, from $prefix"
  read -ra flags < <(pkg-config --cflags --libs npud)
  g++ app/vector_add.cc -o vector_add "${flags[@]}" -Wl,-rpath,"$prefix/lib"
  run "$prefix" ./vector_add
  echo "== CMake, from $prefix"
  rm -rf build
  cmake -S app -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
  cmake --build build >/dev/null
  run "$prefix" build/vector_add
}

# Starts a Bazel project in a new folder, and enters it.
# Usage: bazel_project FOLDER [DEPENDENCY...]
bazel_project() {
  mkdir "$1"
  cd "$1"
  cp "$work"/npud/{.bazelversion,client/cpp/examples/vector_add.cc,client/c/examples/vector_add.c} .
  local deps
  deps=$(printf '"%s", ' @npud//client/cpp:npud "${@:2}")
  cat >BUILD.bazel <<END
cc_binary(name = "cpp", srcs = ["vector_add.cc"], deps = [$deps])
cc_binary(name = "c", srcs = ["vector_add.c"], deps = [$deps "@npud//client/c:headers"])
END
}

bazel_build_and_run() {
  # shellcheck disable=SC2086  # A list of flags.
  bazel build --cxxopt=-std=c++20 $BAZEL_FLAGS "$@" //:cpp //:c
  run "$work/moved" bazel-bin/cpp
  run "$work/moved" bazel-bin/c 100.5
}

# Prints flags that replace the modules which Bazel itself depends on, so that
# it asks no registry. Those that a C++ build never reads are empty.
offline_modules() {
  local base name folder
  base=$(bazel info --noenable_bzlmod install_base)
  cp -R "$shims" "$work/modules"
  cp -R "$base/platforms" "$work/modules"
  sed -n 's/^bazel_dep(name = "\([^"]*\)".*/\1/p' "$base/embedded_tools/MODULE.bazel" |
    while read -r name; do
      folder=$work/modules/$name
      mkdir -p "$folder"
      echo "module(name = \"$name\")" >"$folder/MODULE.bazel"
      echo "common --override_module=$name=$folder"
    done
  echo 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")' \
    >>"$work/modules/platforms/MODULE.bazel"
}

mkdir app moved
cp npud/client/cpp/examples/vector_add.cc npud/tests/package/CMakeLists.txt app

tar -xf "$packages"/npud-*.tar.gz -C moved --strip-components=1
PKG_CONFIG_PATH=$work/moved/lib/pkgconfig build_and_run "$work/moved"

for package in "$packages"/*.deb; do dpkg-deb --extract "$package" installed; done
mount -t overlay overlay -o "lowerdir=$work/installed/usr:/usr" /usr
build_and_run /usr
# Isolated, or the clone beside it would pass for the module.
python3 -I -c 'import npud'
umount --lazy /usr

origin="remote = \"file://$work/npud\", commit = \"$(git -C npud rev-parse HEAD)\""

echo "== Bazel, through WORKSPACE, beside the project's own grpc, protobuf and json"
bazel_project "$work/workspace" @{grpc,protobuf,json}//:own
cat >WORKSPACE <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

[
    new_local_repository(
        name = name,
        path = "own",
        build_file_content = 'cc_library(name = "own", visibility = ["//visibility:public"])',
    )
    for name in ["grpc", "protobuf", "json"]
]

git_repository(name = "npud", $origin)

load("@npud//tools/bazel:deps.bzl", "npud_dependencies")

npud_dependencies()
END
mkdir own
# These only spare the network.
for shim in "$shims"/*; do
  echo "common --override_repository=${shim##*/}=$shim"
done >.bazelrc
bazel_build_and_run --noenable_bzlmod
offline_modules >"$work/modules.bazelrc"

echo "== Bazel, through MODULE.bazel"
bazel_project "$work/module"
cat >MODULE.bazel <<END
bazel_dep(name = "npud")
git_override(module_name = "npud", $origin)
END
cp "$work/modules.bazelrc" .bazelrc
bazel_build_and_run --noenable_workspace
