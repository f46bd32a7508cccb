# After a change, run: promtool test rules deploy/prometheus/alerts.test.yml
groups:
  - name: streamcl-learning
    rules:
      - alert: StreamclForgetting
        expr: streamcl_forgetting_ratio > 0.10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has lost {{ $value | humanizePercentage }} on part of its past"
          action: &restore >-
            streamcl status shows what fell. If the labels are wrong, stop them with
            streamcl freeze --discard --model '{{ $labels.model }}', restore
            {{ with printf "streamcl_best_snapshot_timestamp_seconds{model=%q, instance=%q}" $labels.model $labels.instance | query -}}
            the best snapshot with streamcl rollback '{{ . | first | label "snapshot" }}' --model '{{ $labels.model }}'
            {{- else }}a snapshot with streamcl rollback{{ end }}, and resume once they are right
            (add --connect for a service elsewhere). If the world has changed, say so with streamcl accept-drift.

      - alert: StreamclCollapse
        expr: streamcl_collapse_ratio > 0.25
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has lost {{ $value | humanizePercentage }} on its latest samples, or on one class of them"
          action: *restore

      - alert: StreamclWorseThanBaseline
        # Not while the error is small anyway, nor when the last label is too old to repeat.
        expr: >-
          (streamcl_recent_accuracy_ratio < streamcl_baseline_accuracy_ratio - 0.05
          or streamcl_error_over_naive_ratio > 1.1
          or streamcl_recent_error > 1.1 * streamcl_baseline_error
          unless streamcl_error_over_naive_ratio)
          unless streamcl_relative_error_ratio < 0.1
          unless time() - streamcl_last_sample_timestamp_seconds > 900
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} does worse than repeating the last label, or its naive forecast"
          action: >-
            Check that the features still arrive and that labels belong to their samples.
            During a known fault, pause learning with streamcl freeze --discard.

      - alert: StreamclStreamStalled
        # Set the 900 seconds to several times the longest usual gap between your labels.
        expr: time() - streamcl_last_sample_timestamp_seconds > 900 unless streamcl_frozen == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has had no labelled sample for {{ $value | humanizeDuration }}"
          action: >-
            Check the producer and its link to the service. If it is retired, use streamcl drop.

      - alert: StreamclAlarm
        # The model holds an alarm until its source is calm, so this needs no wait of its own.
        expr: streamcl_alarms > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.model }} is in alarm:
            {{- range printf "streamcl_alarm_cause{model=%q} == 1" $labels.model | query }}
            {{ .Labels.source }} ({{ .Labels.feature }}){{ end }}
          action: >-
            Check the machine, beginning with the feature that is named. If this is its new normal,
            say so with streamcl accept SOURCE --model MODEL.

      - alert: StreamclSourceSilent
        expr: streamcl_source_silent == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.source }} has stopped sending readings"
          action: Check the machine and its link to the service.

      - alert: StreamclDetectorSilent
        expr: increase(streamcl_readings_total[15m]) == 0 and streamcl_anomaly
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has had no reading for 15 minutes, so it can raise no alarm"
          action: >-
            Check the producer and its link to the service. If it is retired, use streamcl drop.

      - alert: StreamclSensorSuspect
        expr: streamcl_suspect_readings > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.feature }} of {{ $labels.source }} is {{ $labels.reason }}"
          action: >-
            Check the sensor and its wiring. Until it is mended, pause learning with streamcl freeze --discard,
            unless the model has the option suspect_as_missing.

      - alert: StreamclUnknownInput
        expr: rate(streamcl_unknown_inputs_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} keeps getting input that it cannot use, in whole or in part"
          action: >-
            The service's log, and the field unknown of each reply, name the keys.
            Send the names that were taught, and numbers as numbers.

      - alert: StreamclCapacityExhausted
        expr: streamcl_free_capacity_ratio < 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has almost no weights left for new tasks"
          action: >-
            Closed tasks are safe. Teach new ones to a new model, with wider hidden layers.

  - name: streamcl-service
    rules:
      - alert: StreamclInputRefused
        # A frozen model refuses labels because an operator asked it to.
        expr: rate(streamcl_rejected_total{code!="frozen"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests keep being refused as {{ $labels.code }}"
          action: >-
            The service's log, and the reply that the client gets, name the field and the fix.

      - alert: StreamclCheckpointsFailing
        expr: increase(streamcl_checkpoint_errors_total[15m]) > 0 or streamcl_storage_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The state folder, or the fleet's store in NATS, cannot be written"
          action: >-
            Free space, as streamcl drop does, or mend the permissions. The service recovers by itself.

      - alert: StreamclModelSetAside
        expr: streamcl_failed_models > 0
        labels: {severity: critical}
        annotations:
          summary: "A model failed and is not being served"
          action: >-
            The dashboard and the service's log name the model and the cause. Mend that and restart,
            or delete the model with streamcl drop.

      - alert: StreamclDown
        # Any target that was a streamcl in the last day, whatever its job is called.
        expr: >-
          up{job="streamcl"} == 0
          or (up == 0 and on (job, instance) last_over_time(streamcl_ready[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The service does not answer"
          action: >-
            Read its log, then start it again on the same state folder.

  - name: streamcl-fleet
    rules:
      - alert: StreamclShardUnserved
        expr: count by (job, instance) (streamcl_gateway_shard_served == 0) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards have no worker, so their models do not answer"
          action: >-
            Start workers, or read in their logs why they cannot take these shards.

      - alert: StreamclShardLagging
        expr: streamcl_shard_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait {{ $value | humanizeDuration }} on shard {{ $labels.shard }}"
          action: >-
            Check that most NATS servers are up. If they are, add workers.

      - alert: StreamclNatsUnreachable
        expr: streamcl_nats_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker or a gateway cannot reach NATS"
          action: >-
            Check the NATS servers, the network and the credentials. It reconnects by itself.

      - alert: StreamclNatsStoreLost
        expr: streamcl_nats_store_present == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "NATS has lost the fleet's streams, and nothing is being stored"
          action: >-
            Give NATS its store folder back, or restore the streams from a backup. Do not restart
            a worker before that, unless the fleet is to begin anew with no models.
