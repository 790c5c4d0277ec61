# Prometheus alert rules for snug. They expect scrape jobs whose names start with "snug"; see docs/monitoring.md.
groups:
  - name: snug
    rules:
      - alert: SnugDaemonDown
        expr: up{job=~"snug-(placer|agent)"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer. Running tasks go on, but new ones may wait."

      # Monitors are watched through the placer, which knows the hosts that are off on purpose.
      - alert: SnugHostLost
        expr: snug_placer_hosts{state="lost"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} hosts are silent. snug hosts lists them."

      - alert: SnugQueueStalled
        expr: min_over_time(snug_placer_tasks{state="waiting"}[30m]) > 0 and ignoring (state) max_over_time(snug_placer_tasks{state="placed"}[30m]) == 0
        labels: {severity: warning}
        annotations:
          summary: "Tasks have waited for half an hour while none ran. snug tasks says what they wait for."

      - alert: SnugTasksFailing
        expr: |
          sum(increase(snug_placer_tasks_ended_total{state="failed"}[1h])) > 10
          and sum(increase(snug_placer_tasks_ended_total{state="failed"}[1h])) > 0.25 * sum(increase(snug_placer_tasks_ended_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "More than a quarter of the last hour's tasks failed."

      - alert: SnugSizingFails
        expr: rate(snug_placer_sizing_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The agent does not size tasks, so only those that state their cpu and memory start."

      - alert: SnugPlacerSlow
        expr: histogram_quantile(0.99, rate(snug_placer_step_seconds_bucket[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The placer takes over a second to decide and commit. Check its disk and CPU."

      - alert: SnugAgentBehind
        expr: snug_agent_backlog_batches > 1000 and deriv(snug_agent_backlog_batches[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Samples arrive faster than the agent stores them."

      - alert: SnugAgentJobFails
        expr: increase(snug_agent_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A background job of the agent failed. Its log has the error."

      - alert: SnugDriverBlind
        expr: rate(snug_monitor_failed_looks_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A driver on {{ $labels.instance }} cannot see its hosts. Check the hypervisor."

      - alert: SnugExitsNotCommitted
        expr: min_over_time(snug_monitor_unacknowledged_exits[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds exits that the agent or the placer has not taken."

      - alert: SnugSamplesDropped
        expr: increase(snug_monitor_dropped_bytes_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops samples: it has been cut off for longer than its spool lasts."
