# Alerts for npud. NpudDown expects the scrape job to be named "npud".
groups:
  - name: npud
    rules:
      - alert: NpudDown
        expr: up{job="npud"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: npud does not answer on {{ $labels.instance }}
          description: See `systemctl status npud`.

      - alert: NpudHistoryFault
        expr: npud_history_fault == 1 or increase(npud_history_dropped_total[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: npud on {{ $labels.instance }} is losing history, or has lost some
          description: "`npuctl status` or `journalctl -u npud` has the cause. Jobs are not affected."

      - alert: NpuSick
        expr: npud_device_state{state="sick"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The NPU on {{ $labels.instance }} is sick, and every job fails
          description: "`npuctl status` has the diagnosis."

      - alert: NpuNotServing
        expr: sum without (state) (npud_device_state{state!~"ready|sick"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The NPU on {{ $labels.instance }} has taken no work for 15 minutes
          description: After a drain, run `npuctl resume`. Otherwise run `npuctl doctor`.

      - alert: NpuQueueSlow
        expr: npud_queue_oldest_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A job on {{ $labels.instance }} has waited for over 5 minutes
          description: "`npuctl top` shows for what, and who holds the NPU."

      - alert: NpuHog
        expr: npud_blocker_info and on (instance) npud_blocking_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.holder }} (uid {{ $labels.uid }}, pid {{ $labels.pid }}) has kept others waiting on {{ $labels.instance }} for 2 minutes
          description: "`npuctl doctor` says what it is, and `npuctl kill {{ $labels.holder }}` ends it."

      - alert: NpuJobsGivingUp
        expr: sum without (cause) (increase(npud_failures_total{cause=~"deadline|stalled"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs on {{ $labels.instance }} gave up waiting for the NPU
          description: "`npuctl jobs --failed` lists them."

      - alert: NpuRunsHanging
        expr: sum without (cause) (increase(npud_failures_total{cause=~"timeout|abort|lost"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Runs on {{ $labels.instance }} keep hanging or losing their worker
          description: "`npuctl jobs --failed` says which were certainly the cause."

      - alert: NpuSlotsLost
        expr: npud_slots_lost > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The driver on {{ $labels.instance }} has leaked slots
          description: Reload it between `npuctl drain` and `npuctl resume`.

      # An idle npud does not count outsiders, so the gauge is then out of date.
      - alert: NpuOutsiders
        expr: npud_outsiders > 0 and sum without (result) (increase(npud_jobs_total[15m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Programs outside npud hold contexts on {{ $labels.instance }}
          description: Start them with `npuctl exec`, so that they wait their turn.
