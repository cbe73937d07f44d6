# A workflow for a self-hosted runner on a machine where npud is a service.
#
# The runner's user must be in the groups that own /run/npud/npud.sock and
# /dev/accel/accel0, and its service needs LimitMEMLOCK=infinity. Several runners
# may share the machine. A cancelled job's contexts are freed as its processes
# die, so no step has to clean up.
name: NPU tests

on: [push]

concurrency:
  group: npu-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: [self-hosted, npu2]
    env:
      # Names this job in `npuctl status`, and in others' logs while they wait.
      NPUD_LABEL: ${{ github.repository }} run ${{ github.run_id }}
    steps:
      - uses: actions/checkout@v4
      - name: Fail early on the wrong machine
        run: npuctl exec --require npu2 --timeout 1m -- true
      - name: Build
        run: cmake -B build && cmake --build build
      - name: Test
        # The tests are declared with add_npu_test from npud.cmake.
        run: ctest --test-dir build -j12 --output-on-failure
      - name: Benchmark with the NPU to itself
        run: npuctl exec --exclusive --timeout 30m -- build/benchmark
      - name: Show who has the NPU
        if: failure()
        run: npuctl status
