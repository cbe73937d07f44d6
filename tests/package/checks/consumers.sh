#!/usr/bin/env bash
# Builds and runs the vector add as another project would: from the Debian
# packages, from the tarball, and with Bazel by git URL. It needs a mount
# namespace of its own. Usage: consumers.sh WORK, where WORK holds packages/ and
# the clone npud/.
set -euo pipefail
readonly work=$1 packages=$1/packages
cd "$work"

# Usage: run PREFIX PROGRAM
run() {
  "$1/bin/npusim" -- "$1/bin/npud" -- "$2" "$1/share/npud/designs/vector_add" |
    grep -Fx 'sum[100] = 200.5 (simulated)'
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

mkdir app moved
cp npud/client/cpp/examples/vector_add.cc npud/tests/package/CMakeLists.txt npud/.bazelversion app

tar -xf "$packages"/npud-*.tar.gz -C moved --strip-components=1
PKG_CONFIG_PATH=$work/moved/lib/pkgconfig build_and_run "$work/moved"

for package in "$packages"/*.deb; do dpkg-deb --extract "$package" installed; done
mount -t overlay overlay -o "lowerdir=$work/installed/usr:/usr" /usr
build_and_run /usr
# Isolated, or the clone beside it would pass for the module.
python3 -I -c 'import npud'
umount --lazy /usr

echo "== Bazel, by git URL"
cd app
cat >WORKSPACE <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

git_repository(name = "npud", remote = "file://$work/npud", commit = "$(git -C ../npud rev-parse HEAD)")

load("@npud//tools/bazel:deps.bzl", "npud_dependencies")

npud_dependencies()
END
echo 'cc_binary(name = "vector_add", srcs = ["vector_add.cc"], deps = ["@npud//client/cpp:npud"])' >BUILD.bazel
# These only spare the network.
for shim in "$work"/npud/tools/bazel/shims/*; do
  echo "common --override_repository=${shim##*/}=$shim"
done >.bazelrc
# shellcheck disable=SC2086  # A list of flags.
bazel build --noenable_bzlmod --cxxopt=-std=c++20 $BAZEL_FLAGS //:vector_add
run "$work/moved" bazel-bin/vector_add
