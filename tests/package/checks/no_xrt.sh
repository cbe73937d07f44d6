#!/usr/bin/env bash
# Builds all the C++ that needs no XRT, and runs its tests, with the host's own
# compiler and libraries. Usage: no_xrt.sh WORK, with a clone in WORK/npud.
set -euo pipefail
cd "$1"

# An empty XRT, so that Bazel can tell which targets depend on it. The test
# designs need its programs.
mkdir xrt
touch xrt/WORKSPACE
echo 'cc_library(name = "npud_xrt", visibility = ["//visibility:public"])' >xrt/BUILD.bazel
printf 'XRT_%s = ""\n' BIN INCLUDE LIB >xrt/paths.bzl

cd npud
g++ --version | head -n 1
# shellcheck disable=SC2016  # The variable is the query's.
bazel cquery --override_repository=npud_xrt="$1/xrt" --noimplicit_deps '
  let code = kind("cc_(binary|library|test)", //...) in
  $code - attr(tags, manual, $code) - rdeps($code, @npud_xrt + //deploy:designs)' | cut -d ' ' -f 1 | sort -u >../targets
# shellcheck disable=SC2086  # A list of flags.
bazel test $BAZEL_FLAGS --keep_going --target_pattern_file=../targets
