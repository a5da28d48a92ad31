# Prometheus rules for taskgauge. docs/operations/grafana.md says what to do about each alert.
# Replicas export the same database gauges, so those are reduced with max before any sum.
groups:
  - name: taskgauge-tasks
    rules:
      # A recipe that was absent an hour ago had no kills then, provided that we were scraped then.
      - alert: TaskgaugeKillsClimbing
        expr: |
          sum by (namespace, job, workspace, recipe) (
            max by (namespace, job, workspace, recipe, input_size, input_basis) (
              taskgauge_out_of_memory_tasks)
          ) - (
            sum by (namespace, job, workspace, recipe) (
              max by (namespace, job, workspace, recipe, input_size, input_basis) (
                taskgauge_out_of_memory_tasks offset 1h))
            or 0 * max by (namespace, job, workspace, recipe) (taskgauge_out_of_memory_tasks)
          ) >= 5
          and on (namespace, job, workspace) taskgauge_snapshot_timestamp_seconds offset 1h
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tasks of {{ $labels.recipe }} are being killed for memory
          description: >-
            Kills in workspace {{ $labels.workspace }} rose by {{ $value }} within an hour.
            The recipe's page says what to request.

      # Only a source that sent in half the hours of the two days before, so that a single import
      # is not missed for ever. Silence is counted up to the snapshot, which stops with Postgres.
      - alert: TaskgaugeRunnerQuiet
        expr: |
          max by (namespace, job, workspace) (taskgauge_snapshot_timestamp_seconds)
          - on (namespace, job, workspace) group_right ()
          max by (namespace, job, workspace, source) (taskgauge_last_ingest_timestamp_seconds)
          > 6 * 3600
          and changes(
            max by (namespace, job, workspace, source) (taskgauge_last_ingest_timestamp_seconds)
            [2d:1h] offset 6h
          ) >= 24
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The source {{ $labels.source }} has gone quiet
          description: >-
            It used to send most hours, and workspace {{ $labels.workspace }} has had nothing from it
            for {{ $value | humanizeDuration }}. Check its token and its endpoint.

      - alert: TaskgaugeGpusIdle
        expr: |
          max by (namespace, job, workspace, recipe, user, job_id, task) (taskgauge_idle_gpu_seconds)
          > 1800
          and on (namespace, job, workspace, task) taskgauge_idle_gpus > 0
        labels:
          severity: warning
        annotations:
          summary: Job {{ or $labels.job_id $labels.task }} of {{ or $labels.user "an unknown user" }} holds idle GPUs
          description: It runs {{ $labels.recipe }}, and has not used them for {{ $value | humanizeDuration }}.

  - name: taskgauge-service
    rules:
      - alert: TaskgaugeDatabaseAway
        expr: min by (namespace, job, instance) (taskgauge_database_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres"
          description: Tasks go to its spool while there is room. Queries and advice fail.

      # Postgres can answer and still store nothing: its disk is full, or a lock is held.
      - alert: TaskgaugeTasksNotStored
        expr: max by (namespace, job, instance) (taskgauge_spool_oldest_age_seconds) > 300
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Tasks that {{ $labels.instance }} accepted are not reaching Postgres
          description: >-
            The oldest has waited in its spool for {{ $value | humanizeDuration }}.
            `taskgauge doctor` says why.

      - alert: TaskgaugeSpoolGrowing
        expr: |
          max by (namespace, job, instance) (
            taskgauge_spool_tasks > 0 and delta(taskgauge_spool_tasks[10m]) > 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The spool of {{ $labels.instance }} keeps growing
          description: "{{ $value }} task reports are waiting, because Postgres is away or too slow."

      - alert: TaskgaugeSpoolNearlyFull
        expr: |
          max by (namespace, job, instance) (taskgauge_spool_bytes / taskgauge_spool_limit_bytes)
          > 0.8
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: >-
            Once it is full, runners get 503 and Nextflow may abort its runs.
            Bring Postgres back, or raise TASKGAUGE_SPOOL_MAX_BYTES.

      - alert: TaskgaugeGaugesStale
        expr: |
          time() - max by (namespace, job, workspace) (taskgauge_snapshot_timestamp_seconds) > 1800
          and on (namespace, job) taskgauge_database_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The gauges of workspace {{ $labels.workspace }} are out of date
          description: Postgres answers, but no snapshot finishes. Shorten TASKGAUGE_GAUGE_WINDOW.

      - alert: TaskgaugeAbsent
        expr: absent(taskgauge_database_up)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No replica of taskgauge can be scraped
          description: The service is down, or Prometheus's read token was revoked.
