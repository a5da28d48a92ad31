# For `promtool test rules`. Every series is synthetic, and comes from two replicas where it can.
rule_files:
  - ../../../helm/files/alerts.yaml
evaluation_interval: 1m

tests:
  - name: kills are summed over sizes but not over replicas
    interval: 1m
    input_series:
      - series: taskgauge_snapshot_timestamp_seconds{instance="a", workspace="w"}
        values: 0+60x200
      - series: taskgauge_out_of_memory_tasks{instance="a", workspace="w", recipe="ALIGN", input_size="1-2 GiB"}
        values: 40x69 43x130
      - series: taskgauge_out_of_memory_tasks{instance="b", workspace="w", recipe="ALIGN", input_size="1-2 GiB"}
        values: 40x69 43x130
      - series: taskgauge_out_of_memory_tasks{instance="a", workspace="w", recipe="ALIGN", input_size="2-4 GiB"}
        values: _x70 3x130
      # Three kills, which a sum over replicas would take for six.
      - series: taskgauge_out_of_memory_tasks{instance="a", workspace="w", recipe="SORT"}
        values: 0x69 3x130
      - series: taskgauge_out_of_memory_tasks{instance="b", workspace="w", recipe="SORT"}
        values: 0x69 3x130
      - series: taskgauge_out_of_memory_tasks{instance="a", workspace="w", recipe="NEW"}
        values: _x70 9x130
    alert_rule_test:
      - { eval_time: 30m, alertname: TaskgaugeKillsClimbing } # old kills at the first scrape
      - eval_time: 80m
        alertname: TaskgaugeKillsClimbing
        exp_alerts:
          - exp_labels: { severity: warning, workspace: w, recipe: ALIGN }
            exp_annotations:
              summary: Tasks of ALIGN are being killed for memory
              description: Kills in workspace w rose by 6 within an hour. The recipe's page says what to request.
          - exp_labels: { severity: warning, workspace: w, recipe: NEW }
            exp_annotations:
              summary: Tasks of NEW are being killed for memory
              description: Kills in workspace w rose by 9 within an hour. The recipe's page says what to request.
      - { eval_time: 140m, alertname: TaskgaugeKillsClimbing }

  - name: a regular source is missed; a single import, a busy source and a stopped snapshot are not
    interval: 5m
    input_series:
      - series: taskgauge_snapshot_timestamp_seconds{instance="a", workspace="w"}
        values: 0+300x460
      - series: taskgauge_snapshot_timestamp_seconds{instance="b", workspace="w"}
        values: 0+300x460
      - series: taskgauge_last_ingest_timestamp_seconds{instance="a", workspace="w", source="nextflow"}
        values: 0+300x360 108000x100
      - series: taskgauge_last_ingest_timestamp_seconds{instance="b", workspace="w", source="nextflow"}
        values: 0+300x360 108000x100
      - series: taskgauge_last_ingest_timestamp_seconds{instance="a", workspace="w", source="slurm"}
        values: 0+300x30 9000x430
      - series: taskgauge_last_ingest_timestamp_seconds{instance="a", workspace="w", source="api"}
        values: 0+300x460
      - series: taskgauge_snapshot_timestamp_seconds{instance="a", workspace="stopped"}
        values: 0+300x360 108000x100
      - series: taskgauge_last_ingest_timestamp_seconds{instance="a", workspace="stopped", source="api"}
        values: 0+300x360 108000x100
    alert_rule_test:
      - { eval_time: 35h, alertname: TaskgaugeRunnerQuiet }
      - eval_time: 37h
        alertname: TaskgaugeRunnerQuiet
        exp_alerts:
          - exp_labels: { severity: warning, workspace: w, source: nextflow }
            exp_annotations:
              summary: The source nextflow has gone quiet
              description: It used to send most hours, and workspace w has had nothing from it for 7h 0m 0s. Check its token and its endpoint.

  - name: a long outage alerts in stages, and a restart of Postgres not at all
    interval: 1m
    input_series:
      - series: taskgauge_database_up{instance="a"}
        values: 1x9 0x50
      - series: taskgauge_spool_tasks{instance="a"}
        values: 0x9 100+100x50
      - series: taskgauge_spool_bytes{instance="a"}
        values: 0x9 2+2x50
      - series: taskgauge_spool_limit_bytes{instance="a"}
        values: 100x60
      - series: taskgauge_database_up{instance="b"}
        values: 1x9 0 1x50
      - series: taskgauge_spool_tasks{instance="b"}
        values: 0x9 100 0x50
    alert_rule_test:
      - { eval_time: 11m, alertname: TaskgaugeDatabaseAway }
      - eval_time: 13m
        alertname: TaskgaugeDatabaseAway
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot reach Postgres
              description: Tasks go to its spool while there is room. Queries and advice fail.
      - { eval_time: 20m, alertname: TaskgaugeSpoolGrowing }
      - eval_time: 29m
        alertname: TaskgaugeSpoolGrowing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The spool of a keeps growing
              description: 2000 task reports are waiting, because Postgres is away or too slow.
      - { eval_time: 45m, alertname: TaskgaugeSpoolNearlyFull }
      - eval_time: 54m
        alertname: TaskgaugeSpoolNearlyFull
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: The spool of a is 90% full
              description: Once it is full, runners get 503 and Nextflow may abort its runs. Bring Postgres back, or raise TASKGAUGE_SPOOL_MAX_BYTES.

  - name: tasks that wait while Postgres answers are reported, and a brief wait is not
    interval: 1m
    input_series:
      - series: taskgauge_spool_oldest_age_seconds{instance="a"}
        values: 0+60x10 0x5
      - series: taskgauge_spool_oldest_age_seconds{instance="b"}
        values: 20x15
    alert_rule_test:
      - { eval_time: 5m, alertname: TaskgaugeTasksNotStored }
      - eval_time: 8m
        alertname: TaskgaugeTasksNotStored
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: Tasks that a accepted are not reaching Postgres
              description: The oldest has waited in its spool for 8m 0s. `taskgauge doctor` says why.
      - { eval_time: 12m, alertname: TaskgaugeTasksNotStored }

  - name: stale gauges are reported only while Postgres answers
    interval: 1m
    input_series:
      - series: taskgauge_snapshot_timestamp_seconds{instance="a", workspace="w"}
        values: 0x60
      - series: taskgauge_database_up{instance="a"}
        values: 1x45 0x15
    alert_rule_test:
      - { eval_time: 25m, alertname: TaskgaugeGaugesStale }
      - eval_time: 40m
        alertname: TaskgaugeGaugesStale
        exp_alerts:
          - exp_labels: { severity: warning, workspace: w }
            exp_annotations:
              summary: The gauges of workspace w are out of date
              description: Postgres answers, but no snapshot finishes. Shorten TASKGAUGE_GAUGE_WINDOW.
      - { eval_time: 55m, alertname: TaskgaugeGaugesStale }

  - name: the service is absent only when every replica is
    interval: 1m
    input_series:
      - series: taskgauge_database_up{instance="a"}
        values: 1x4 stale
      - series: taskgauge_database_up{instance="b"}
        values: 1x19 stale
    alert_rule_test:
      - { eval_time: 15m, alertname: TaskgaugeAbsent }
      - eval_time: 25m
        alertname: TaskgaugeAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No replica of taskgauge can be scraped
              description: The service is down, or Prometheus's read token was revoked.

  - name: GPUs that stay idle for half an hour, until their task goes
    interval: 1m
    input_series:
      - series: taskgauge_idle_gpus{instance="a", workspace="w", recipe="TRAIN", user="ada", job_id="41", task="t"}
        values: 2x60 stale
      - series: taskgauge_idle_gpu_seconds{instance="a", workspace="w", recipe="TRAIN", user="ada", job_id="41", task="t"}
        values: 0+60x60 stale
    alert_rule_test:
      - { eval_time: 20m, alertname: TaskgaugeGpusIdle }
      - eval_time: 60m
        alertname: TaskgaugeGpusIdle
        exp_alerts:
          - exp_labels: { severity: warning, workspace: w, recipe: TRAIN, user: ada, job_id: "41", task: t }
            exp_annotations:
              summary: Job 41 of ada holds idle GPUs
              description: It runs TRAIN, and has not used them for 1h 0m 0s.
      - { eval_time: 70m, alertname: TaskgaugeGpusIdle }
