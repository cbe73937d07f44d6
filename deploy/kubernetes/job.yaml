# Runs NPU tests on any node that has a free seat, and again on another if that
# node's NPU is sick. Change the image, the command and the generation.
#
# The image needs XRT and nothing of npud. The pod meets the `restricted` policy.
apiVersion: batch/v1
kind: Job
metadata:
  name: npu-tests
spec:
  # For pods that the kubelet turns away because its seats have just become
  # unhealthy, and for the codes that the last rule leaves out.
  backoffLimit: 3
  # Ignored failures have no other bound.
  activeDeadlineSeconds: 7200
  podFailurePolicy:
    rules:
      # The pod was evicted or preempted.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # The NPU is sick (74), so that node's seats are withdrawn. The command
      # must pass this code on.
      - action: Ignore
        onExitCodes:
          containerName: tests
          operator: In
          values: [74]
      # npud was away (69), a wait timed out (75), or the container was killed
      # (137) or lost with its node (255). All else is the tests' own verdict.
      - action: FailJob
        onExitCodes:
          containerName: tests
          operator: NotIn
          values: [69, 75, 137, 255]
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tests
          image: npu-tests:1
          command: [./run-tests]
          resources:
            limits:
              npud/npu2: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
