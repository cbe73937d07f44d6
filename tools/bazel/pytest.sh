#!/usr/bin/env bash
# Runs pytest in a Bazel test's runfiles; see pytest.bzl.
set -eu
export PATH=$PWD/deploy/root/bin:$PATH
export PYTHONPATH=$PWD:$PWD/deploy/root/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1
# Python can load a sanitized client library only after the sanitizer's runtime.
# It leaks, and xclbinutil, which inherits the runtime, mismatches new and delete.
library=deploy/root/lib/libnpud.so.0
if [[ -d deploy/root/lib/python3 && -e $library ]] &&
  runtime=$(ldd "$library" | grep -oE '/\S+/lib(asan|stdc\+\+)\.so\S*' | sort | xargs) &&
  [[ $runtime == *libasan* ]]; then
  export LD_PRELOAD=$runtime
  export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0:alloc_dealloc_mismatch=0
fi
exec python3 -m pytest -p no:cacheprovider --rootdir=. --import-mode=importlib -ra \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" --durations=5 \
  ${TESTBRIDGE_TEST_ONLY:+-k "$TESTBRIDGE_TEST_ONLY"} "$@"
