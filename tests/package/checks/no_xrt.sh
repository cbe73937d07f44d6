#!/usr/bin/env bash
# Builds every program and library that needs no XRT, with the host's own
# compiler and libraries. Usage: no_xrt.sh WORK, with a clone in WORK/npud.
set -euo pipefail
cd "$1"

# An empty XRT, so that Bazel can tell which targets depend on it.
mkdir xrt
touch xrt/WORKSPACE
echo 'cc_library(name = "xrt", visibility = ["//visibility:public"])' >xrt/BUILD.bazel
printf 'XRT_%s = ""\n' BIN INCLUDE LIB >xrt/paths.bzl

cd npud
g++ --version | head -n 1
# shellcheck disable=SC2016  # The variable is the query's.
bazel query --override_repository=xrt="$1/xrt" --noimplicit_deps '
  let product = kind("cc_(binary|library)", //... - //tests/...) in
  $product - attr(testonly, 1, $product) - rdeps($product, @xrt)' >../targets
# shellcheck disable=SC2086  # A list of flags.
bazel build $BAZEL_FLAGS --keep_going --target_pattern_file=../targets
