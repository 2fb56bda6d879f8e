# Alerts on the metrics of `ddptrace watch`. Name this file under rule_files in prometheus.yml.
# watch confirms a finding or a hang before it shows, so those rules need no `for`.
# The file of --prometheus outlives its job, so each rule leaves out a job that has ended.
groups:
  - name: ddptrace
    rules:
      - alert: DdptraceHang
        expr: >
          ddptrace_hung == 1
          unless ignoring (status) ddptrace_status{status="ended"} == 1
        labels:
          severity: critical
        annotations:
          summary: The training job hangs.
          description: ddptrace_hang_culprit has the ranks, and `ddptrace report` their stacks.

      - alert: DdptraceWaiting
        expr: ddptrace_status{status="waiting"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The training job makes no progress, though no hang is proven.
          description: Run `ddptrace report --last 10m` on the job's folder to see who waits for whom.

      - alert: DdptraceStraggler
        expr: >
          ddptrace_straggler == 1
          unless ignoring (rank, host, status) ddptrace_status{status="ended"} == 1
        labels:
          severity: warning
        annotations:
          summary: Rank {{ $labels.rank }} on {{ $labels.host }} holds up the training job.
          description: Run `ddptrace report --last 10m` on the job's folder for the cause.

      - alert: DdptraceFinding
        expr: >
          ddptrace_finding_gain_ratio{kind!="slow_rank"} > 0.1
          unless ignoring (kind, status) ddptrace_status{status="ended"} == 1
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            A finding of kind {{ $labels.kind }} costs {{ $value | humanizePercentage }} of the time.

      - alert: DdptraceStepsSlower
        expr: >
          avg_over_time(ddptrace_step_seconds[10m])
          > 1.2 * quantile_over_time(0.5, ddptrace_step_seconds[6h] offset 15m)
          and ignoring (status) ddptrace_status{status="running"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Steps take {{ $value | humanizeDuration }}, a fifth more than in the hours before.

      - alert: DdptraceRanksUnseen
        expr: >
          ddptrace_world_size - ddptrace_ranks_seen + ddptrace_ranks_silent > 0
          unless ignoring (status) ddptrace_status{status="ended"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} ranks have no file, or one that has stopped growing."

      # With --listen, a watch that is gone shows as Prometheus's own up == 0.
      - alert: DdptraceWatchStale
        expr: >
          time() - ddptrace_last_update_timestamp_seconds > 300
          unless ignoring (status) ddptrace_status{status="ended"} == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            ddptrace watch last looked {{ $value | humanizeDuration }} ago, so its metrics are stale.
