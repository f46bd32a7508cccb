# Each case has series that must fire an alert, beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: forgetting that lasts, and a collapse
    interval: 1m
    input_series:
      - {series: 'streamcl_forgetting_ratio{model="arm"}', values: "0.4x10"}
      - series: 'streamcl_best_snapshot_timestamp_seconds{model="arm", snapshot="scheduled@5000"}'
        values: "1x10"
      - {series: 'streamcl_forgetting_ratio{model="new"}', values: "0.2x10"}
      - {series: 'streamcl_forgetting_ratio{model="slight"}', values: "0.07x10"}
      - {series: 'streamcl_forgetting_ratio{model="blip"}', values: "0x8 0.4 0.4"}
      - {series: 'streamcl_collapse_ratio{model="arm"}', values: "0.6x10"}
      - {series: 'streamcl_collapse_ratio{model="slight"}', values: "0.2x10"}
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamclForgetting
        exp_alerts:
          - exp_labels: {model: arm, severity: warning}
            exp_annotations:
              summary: arm has lost 40% on part of its past
              action: &restore >-
                streamcl status shows what fell. If the labels are wrong, stop them with
                streamcl freeze --discard --model 'arm', restore the best snapshot with
                streamcl rollback 'scheduled@5000' --model 'arm', and resume once they are right
                (add --connect for a service elsewhere). If the world has changed, say so with streamcl accept-drift.
          - exp_labels: {model: new, severity: warning}
            exp_annotations:
              summary: new has lost 20% on part of its past
              action: >-
                streamcl status shows what fell. If the labels are wrong, stop them with
                streamcl freeze --discard --model 'new', restore a snapshot with streamcl rollback,
                and resume once they are right
                (add --connect for a service elsewhere). If the world has changed, say so with streamcl accept-drift.
      - eval_time: 10m
        alertname: StreamclCollapse
        exp_alerts:
          - exp_labels: {model: arm, severity: warning}
            exp_annotations:
              summary: arm has lost 60% on its latest samples, or on one class of them
              action: *restore

  - name: worse than the baseline, for either kind
    interval: 1m
    input_series:
      - {series: 'streamcl_recent_accuracy_ratio{model="arm"}', values: "0.6x40"}
      - {series: 'streamcl_baseline_accuracy_ratio{model="arm"}', values: "0.8x40"}
      - {series: 'streamcl_recent_accuracy_ratio{model="level"}', values: "0.97x40"}
      - {series: 'streamcl_baseline_accuracy_ratio{model="level"}', values: "0.99x40"}
      - {series: 'streamcl_recent_error{model="torque"}', values: "3x40"}
      - {series: 'streamcl_baseline_error{model="torque"}', values: "2x40"}
      - {series: 'streamcl_relative_error_ratio{model="torque"}', values: "0.5x40"}
      - {series: 'streamcl_recent_error{model="smooth"}', values: "3x40"}
      - {series: 'streamcl_baseline_error{model="smooth"}', values: "1x40"}
      - {series: 'streamcl_relative_error_ratio{model="smooth"}', values: "0.04x40"}
      - {series: 'streamcl_recent_error{model="late"}', values: "3x40"}
      - {series: 'streamcl_baseline_error{model="late"}', values: "1x40"}
      - {series: 'streamcl_last_sample_timestamp_seconds{model="late"}', values: "0x40"}
      - {series: 'streamcl_frozen{model="late"}', values: "1x40"}
      - {series: 'streamcl_error_over_naive_ratio{model="meter"}', values: "1.2x40"}
      - {series: 'streamcl_recent_error{model="air"}', values: "1x40"}
      - {series: 'streamcl_baseline_error{model="air"}', values: "2x40"}
    promql_expr_test:
      - eval_time: 40m
        expr: &firing count by (alertname, model, code, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="StreamclWorseThanBaseline", model="arm"}', value: 1}
          - {labels: '{alertname="StreamclWorseThanBaseline", model="torque"}', value: 1}
          - {labels: '{alertname="StreamclWorseThanBaseline", model="meter"}', value: 1}

  - name: a stalled stream, unless its model is frozen
    interval: 1m
    input_series:
      - {series: 'streamcl_last_sample_timestamp_seconds{model="arm"}', values: "0x20"}
      - {series: 'streamcl_frozen{model="arm"}', values: "0x20"}
      - {series: 'streamcl_last_sample_timestamp_seconds{model="paused"}', values: "0x20"}
      - {series: 'streamcl_frozen{model="paused"}', values: "1x20"}
      - {series: 'streamcl_last_sample_timestamp_seconds{model="busy"}', values: "0+60x20"}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="StreamclStreamStalled", model="arm"}', value: 1}]

  - name: a silent source is named
    interval: 1m
    input_series:
      - {series: 'streamcl_source_silent{model="pumps", source="pump7"}', values: "1x5"}
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamclSourceSilent
        exp_alerts:
          - exp_labels: {model: pumps, source: pump7, severity: warning}
            exp_annotations:
              summary: "pumps: pump7 has stopped sending readings"
              action: Check the machine and its link to the service.

  - name: an alarm names its source, and a detector with no readings is silent
    interval: 1m
    input_series:
      - {series: 'streamcl_alarms{model="pumps"}', values: "0 1 1 0x17"}
      - {series: 'streamcl_alarm_cause{model="pumps", source="p7", feature="heat"}', values: "_ 1 1"}
      - {series: 'streamcl_alarm_cause{model="pumps", source="p7", feature="flow"}', values: "_ 2 2"}
      - {series: 'streamcl_anomaly{model="pumps"}', values: "0.3x20"}
      - {series: 'streamcl_readings_total{model="pumps"}', values: "0+60x20"}
      - {series: 'streamcl_anomaly{model="fans"}', values: "0.3x20"}
      - {series: 'streamcl_readings_total{model="fans"}', values: "0 60 120x18"}
      - {series: 'streamcl_readings_total{model="arm"}', values: "120x20"}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamclAlarm
        exp_alerts:
          - exp_labels: {model: pumps, severity: critical}
            exp_annotations:
              summary: "pumps is in alarm: p7 (heat)"
              action: >-
                Check the machine, beginning with the feature that is named. If this is its new normal,
                say so with streamcl accept SOURCE --model MODEL.
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="StreamclDetectorSilent", model="fans"}', value: 1}]

  - name: a sensor that stays broken, and not one that recovers
    interval: 1m
    input_series:
      - series: 'streamcl_suspect_readings{model="arm", source="imu7", feature="ax", reason="stuck"}'
        values: "200+600x10"
      - series: 'streamcl_suspect_readings{model="arm", source="imu7", feature="ay", reason="absent"}'
        values: "_x4 50 stale"
    alert_rule_test:
      - eval_time: 7m
        alertname: StreamclSensorSuspect
        exp_alerts:
          - exp_labels: {model: arm, source: imu7, feature: ax, reason: stuck, severity: warning}
            exp_annotations:
              summary: "arm: ax of imu7 is stuck"
              action: >-
                Check the sensor and its wiring. Until it is mended, pause learning with streamcl freeze --discard,
                unless the model has the option suspect_as_missing.

  - name: exhausted capacity
    interval: 1m
    input_series:
      - {series: 'streamcl_free_capacity_ratio{model="arm"}', values: "0x10"}
      - {series: 'streamcl_free_capacity_ratio{model="roomy"}', values: "0.5x10"}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="StreamclCapacityExhausted", model="arm"}', value: 1}]

  - name: input that keeps being refused
    interval: 1m
    input_series:
      - {series: 'streamcl_rejected_total{code="bad_sample"}', values: "0+3x20"}
      - {series: 'streamcl_rejected_total{code="unknown_id"}', values: "0x17 1 1 1"}
      - {series: 'streamcl_rejected_total{code="frozen"}', values: "0+3x20"}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="StreamclInputRefused", code="bad_sample"}', value: 1}]

  - name: failing storage, which clears
    interval: 1m
    input_series:
      - {series: 'streamcl_checkpoint_errors_total{instance="a"}', values: "0 0 1x30"}
      - {series: 'streamcl_storage_failing{instance="b"}', values: "1x10 0x20"}
      - {series: 'streamcl_checkpoint_errors_total{instance="sound"}', values: "0x30"}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamclCheckpointsFailing", instance="a"}', value: 1}
          - {labels: '{alertname="StreamclCheckpointsFailing", instance="b"}', value: 1}
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: a failed model, and a service that is down
    interval: 1m
    input_series:
      - {series: 'streamcl_failed_models{instance="a"}', values: "1x5"}
      - {series: 'up{job="streamcl", instance="a"}', values: "1x5"}
      - {series: 'up{job="streamcl", instance="b"}', values: "0x5"}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamclModelSetAside", instance="a"}', value: 1}
          - {labels: '{alertname="StreamclDown", instance="b"}', value: 1}

  - name: a pod that is down under another job's name, and not another program's
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="worker"}', values: "1 0x9"}
      - {series: 'streamcl_ready{job="pods", instance="worker"}', values: "1 stale"}
      - {series: 'up{job="pods", instance="other"}', values: "0x10"}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="StreamclDown", instance="worker"}', value: 1}]

  - name: a fleet in trouble, and not a shard that only moves
    interval: 1m
    input_series:
      - {series: 'streamcl_gateway_shard_served{instance="a", shard="0"}', values: "0x5"}
      - {series: 'streamcl_gateway_shard_served{instance="moving", shard="0"}', values: "1x4 0"}
      - {series: 'streamcl_shard_lag_seconds{instance="b", shard="0"}', values: "0+60x5"}
      - {series: 'streamcl_nats_connected{instance="c"}', values: "0x5"}
      - {series: 'streamcl_nats_store_present{instance="d"}', values: "0x5"}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamclShardUnserved", instance="a"}', value: 1}
          - {labels: '{alertname="StreamclShardLagging", instance="b"}', value: 1}
          - {labels: '{alertname="StreamclNatsUnreachable", instance="c"}', value: 1}
          - {labels: '{alertname="StreamclNatsStoreLost", instance="d"}', value: 1}
