# Self-hosted GitHub Actions runners in pods, which share each node's NPU. These
# are values for the chart gha-runner-scale-set of Actions Runner Controller. A
# workflow chooses them with `runs-on: npu2`.
#
# The image is the runner's own, with XRT added. Jobs must run in the runner's
# container: one that a workflow starts with `container:` has no seat.
githubConfigUrl: https://github.com/OWNER/REPOSITORY
githubConfigSecret: github-credentials
runnerScaleSetName: npu2
# An idle runner takes a seat, but no context.
minRunners: 0
# No more than the seats of all npu2 nodes.
maxRunners: 8
template:
  spec:
    securityContext:
      runAsNonRoot: true
      runAsUser: 1001
      seccompProfile:
        type: RuntimeDefault
    containers:
      - name: runner
        image: npu-runner:1
        command: [/home/runner/run.sh]
        env:
          # How long a test may wait for the NPU: 30 minutes.
          - name: NPUD_TIMEOUT_MS
            value: "1800000"
        resources:
          limits:
            npud/npu2: 1
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
