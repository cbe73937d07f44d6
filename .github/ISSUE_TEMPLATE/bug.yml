name: Bug report
description: Something failed, or the manual is wrong. For a vulnerability, see SECURITY.md instead.
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened
      description: Give the command, its output and exit code, and what you expected.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: npuctl doctor
      description: >-
        Run `npuctl --version` and `npuctl doctor` as the user whose job fails, and paste the output.
        If you cannot run them, say why.
      render: text
    validations:
      required: true
  - type: textarea
    id: selftest
    attributes:
      label: npuctl selftest
      description: >-
        On a real NPU, run `npuctl selftest final.xclbin insts.bin` with a design that works, and paste
        npud-selftest.txt. That has the design's hash and none of its bytes. The test waits until it has
        the NPU to itself.
      render: text
  - type: textarea
    id: history
    attributes:
      label: What npud recorded
      description: >-
        If a job failed or waited, paste `npuctl jobs --failed` or `npuctl top --once`. They show user
        names and labels, so remove what is private.
      render: text
