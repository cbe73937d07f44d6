# A workflow for a self-hosted runner on a machine where npud is a service.
#
# The runner's user must be in the groups that own /run/npud/npud.sock and
# /dev/accel/accel0, and its service needs LimitMEMLOCK=infinity. Several runners
# may share the machine. A cancelled job's contexts are freed as its processes
# die, so no step has to clean up.
name: NPU tests

on:
  push:
  schedule:
    - cron: "0 2 * * *"

concurrency:
  group: npu-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: [self-hosted, npu2]
    env:
      # Names this run in `npuctl status`, and in others' logs while they wait.
      # Each test's name is added to it.
      NPUD_LABEL: ${{ github.repository }} run ${{ github.run_id }}
      # The nightly run lets the runs that somebody waits for go first.
      NPUD_PRIORITY: ${{ github.event_name == 'schedule' && '-1' || '0' }}
    steps:
      - uses: actions/checkout@v4
      - name: Fail early on the wrong machine
        run: npuctl exec --require npu2 --timeout 1m -- true
      - name: Build
        run: cmake -B build && cmake --build build
      - name: Test
        # The tests are declared with add_npu_test from npud.cmake. The audit fails
        # the step if any program creates a context without npud meanwhile.
        run: npuctl audit -- ctest --test-dir build -j12 --output-on-failure
      - name: Benchmark with the NPU to itself
        # Add `--power-mode turbo` if the machine's operator allows it.
        run: npuctl exec --exclusive --timeout 30m --max-hold 10m -- build/benchmark
      - name: Show who has the NPU
        if: failure()
        run: npuctl status
      - name: Summarize this run's use of the NPU
        if: always()
        # --since must cover the whole job.
        run: |
          npuctl report --since 6h --label "$NPUD_LABEL" --markdown >> "$GITHUB_STEP_SUMMARY"
