#!/usr/bin/env bash
# Runs as root in the driver check's virtual machine, among the tests' files.
set -eu
cd /mnt
ulimit -l unlimited
export NPUD_TEST_MODULE=1 NPUD_TEST_PATIENCE=90 TERM=dumb
export TEST_TMPDIR=/tmp XML_OUTPUT_FILE=/tmp/results.xml TESTBRIDGE_TEST_ONLY=${NPUD_TESTS:-}
python3 -m compileall -q tests tools deploy/root/lib
# 5 means that a filter left this machine no test.
tools/bazel/pytest.sh --verbose --no-header --tb=short tests/driver/*_test.py ||
  [[ $? == 5 && -n $TESTBRIDGE_TEST_ONLY ]]
echo "all steps passed"
