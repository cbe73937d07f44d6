# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [npud.rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="npud", instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="other", instance="b"}', values: 0x12}
    alert_rule_test:
      - {eval_time: 3m, alertname: NpudDown}
      - eval_time: 5m
        alertname: NpudDown
        exp_alerts:
          - exp_labels: {job: npud, instance: a, severity: critical}
            exp_annotations:
              summary: npud does not answer on a
              description: See `systemctl status npud`.

  - interval: 1m
    input_series:
      - {series: 'npud_history_fault{instance="a"}', values: 0 0 1x10}
      - {series: 'npud_history_dropped_total{instance="b"}', values: 0 0 9x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: NpudHistoryFault}
      - eval_time: 8m
        alertname: NpudHistoryFault
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: npud on a is losing history, or has lost some
              description: "`npuctl status` or `journalctl -u npud` has the cause. Jobs are not affected."
          - exp_labels: {instance: b, severity: warning}
            exp_annotations:
              summary: npud on b is losing history, or has lost some
              description: "`npuctl status` or `journalctl -u npud` has the cause. Jobs are not affected."

  - interval: 1m
    input_series:
      - {series: 'npud_device_state{state="sick", instance="a"}', values: 0 0 1x10}
      - {series: 'npud_device_state{state="ready", instance="a"}', values: 1 1 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: NpuSick}
      - eval_time: 4m
        alertname: NpuSick
        exp_alerts:
          - exp_labels: {state: sick, instance: a, severity: critical}
            exp_annotations:
              summary: The NPU on a is sick, and every job fails
              description: "`npuctl status` has the diagnosis."

  - interval: 1m
    input_series:
      - {series: 'npud_device_state{state="draining", instance="a"}', values: 1x9 0x20}
      - {series: 'npud_device_state{state="drained", instance="a"}', values: 0x9 1x20}
      - {series: 'npud_device_state{state="ready", instance="b"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: NpuNotServing}
      - eval_time: 16m
        alertname: NpuNotServing
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The NPU on a has taken no work for 15 minutes
              description: After a drain, run `npuctl resume`. Otherwise run `npuctl doctor`.

  - interval: 1m
    input_series:
      - {series: 'npud_queue_oldest_seconds{instance="a"}', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: NpuQueueSlow}
      - eval_time: 8m
        alertname: NpuQueueSlow
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A job on a has waited for over 5 minutes
              description: "`npuctl top` shows for what, and who holds the NPU."

  - interval: 1m
    input_series:
      - {series: 'npud_failures_total{cause="deadline", instance="a"}', values: 0x5 1x30}
      - {series: 'npud_failures_total{cause="rejected", instance="a"}', values: 0+9x35}
    alert_rule_test:
      - {eval_time: 5m, alertname: NpuJobsGivingUp}
      - eval_time: 7m
        alertname: NpuJobsGivingUp
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Jobs on a gave up waiting for the NPU
              description: "`npuctl jobs --failed` lists them."
      - {eval_time: 25m, alertname: NpuJobsGivingUp}

  - interval: 1m
    input_series:
      - {series: 'npud_failures_total{cause="timeout", instance="a"}', values: 0 1x9 3x30}
      - {series: 'npud_failures_total{cause="lost", instance="a"}', values: 0x10 2x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: NpuRunsHanging}
      - eval_time: 12m
        alertname: NpuRunsHanging
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Runs on a keep hanging or losing their worker
              description: "`npuctl jobs --failed` says which were certainly the cause."
      - {eval_time: 35m, alertname: NpuRunsHanging}

  - interval: 1m
    input_series:
      - {series: 'npud_slots_lost{instance="a"}', values: 0 2x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: NpuSlotsLost}
      - eval_time: 7m
        alertname: NpuSlotsLost
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The driver on a has leaked slots
              description: Reload it between `npuctl drain` and `npuctl resume`.

  - interval: 1m
    input_series:
      - {series: 'npud_outsiders{instance="a"}', values: 1x40}
      - {series: 'npud_outsiders{instance="b"}', values: 1x20 0 1x20}
      - {series: 'npud_outsiders{instance="idle"}', values: 1x40}
      - {series: 'npud_jobs_total{result="completed", instance="a"}', values: 0+1x40}
      - {series: 'npud_jobs_total{result="completed", instance="b"}', values: 0+1x40}
      - {series: 'npud_jobs_total{result="completed", instance="idle"}', values: 0 1x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: NpuOutsiders}
      - eval_time: 35m
        alertname: NpuOutsiders
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations:
              summary: Programs outside npud hold contexts on a
              description: Start them with `npuctl exec`, so that they wait their turn.

  - interval: 1m
    input_series:
      - {series: 'npud_blocking_seconds{instance="a"}', values: 0+60x10}
      - {series: 'npud_blocker_info{holder="7", uid="1001", pid="4711", instance="a"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: NpuHog}
      - eval_time: 3m
        alertname: NpuHog
        exp_alerts:
          - exp_labels: {holder: "7", uid: "1001", pid: "4711", instance: a, severity: warning}
            exp_annotations:
              summary: Job 7 (uid 1001, pid 4711) has kept others waiting on a for 2 minutes
              description: "`npuctl doctor` says what it is, and `npuctl kill 7` ends it."
