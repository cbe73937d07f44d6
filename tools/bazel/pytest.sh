#!/usr/bin/env bash
# Runs pytest in a Bazel test's runfiles; see pytest.bzl.
set -eu
export PATH=$PWD/deploy/root/bin:$PATH
export PYTHONPATH=$PWD:$PWD/deploy/root/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1
exec python3 -m pytest -p no:cacheprovider --rootdir=. --import-mode=importlib -ra \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" --durations=5 \
  ${TESTBRIDGE_TEST_ONLY:+-k "$TESTBRIDGE_TEST_ONLY"} "$@"
