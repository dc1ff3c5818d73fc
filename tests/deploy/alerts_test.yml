# Unit tests of the alert rules, for `promtool test rules`.
rule_files:
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 30s

tests:
  - name: one missed scrape is let pass, and other jobs are not ours
    interval: 30s
    input_series:
      - {series: 'up{job="powderd", instance="a"}', values: 1 0 1 1 0x20}
      - {series: 'up{job="other", instance="b"}', values: 0x24}
    alert_rule_test:
      - {alertname: PowderdDown, eval_time: 30s}
      - {alertname: PowderdDown, eval_time: 2m30s}
      - alertname: PowderdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: powderd, instance: a}
            exp_annotations: {summary: a does not answer. Its log says why it stopped.}
      - {alertname: PowderdMissing, eval_time: 10m}

  - name: discovery loses the last daemon
    interval: 30s
    input_series:
      - {series: 'up{job="powderd", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: PowderdMissing, eval_time: 5m}
      - alertname: PowderdMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: powderd}
            exp_annotations: {summary: Prometheus finds no daemon to scrape.}

  - name: one sample of a failed device outlasts the restart
    interval: 30s
    input_series:
      - {series: 'powderd_device_healthy{instance="a", device="cuda:0"}', values: 1x30}
      - {series: 'powderd_device_healthy{instance="a", device="cuda:1"}', values: 1 1 0 stale 1x26}
    alert_rule_test:
      - {alertname: PowderdDeviceFailed, eval_time: 30s}
      - alertname: PowderdDeviceFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: "cuda:1"}
            exp_annotations: {summary: "cuda:1 on a has failed. Look for Xid in dmesg."}
      - {alertname: PowderdDeviceFailed, eval_time: 12m}

  - name: one restart is an upgrade, and two are a fault
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="powderd", instance="a"}', values: 1x4 2x4 3x40}
      - {series: 'process_start_time_seconds{job="other", instance="b"}', values: 1+1x50}
    alert_rule_test:
      - {alertname: PowderdRestarting, eval_time: 9m}
      - alertname: PowderdRestarting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: powderd, instance: a}
            exp_annotations: {summary: a has restarted 2 times in 30 minutes.}
      - {alertname: PowderdRestarting, eval_time: 45m}

  - name: neither an idle device nor a busy one is stalled
    interval: 15s
    input_series:
      - {series: 'powderd_queue_depth{instance="a", device="idle"}', values: 0x20}
      - {series: 'powderd_input_bytes_total{instance="a", device="idle"}', values: 7x20}
      - {series: 'powderd_queue_depth{instance="a", device="busy"}', values: 2x20}
      - {series: 'powderd_input_bytes_total{instance="a", device="busy"}', values: 0+9x20}
      - {series: 'powderd_queue_depth{instance="a", device="stuck"}', values: 2x20}
      - {series: 'powderd_input_bytes_total{instance="a", device="stuck"}', values: 0+9x4 36x15}
    alert_rule_test:
      - {alertname: PowderdDeviceStalled, eval_time: 2m}
      - alertname: PowderdDeviceStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: stuck}
            exp_annotations: {summary: stuck on a has work but finishes none.}

  - name: a single failed frame is reported, and a reset of the counter is not
    interval: 30s
    input_series:
      - {series: 'powderd_frame_errors_total{instance="a", reason="bad_chunk"}', values: 0x3 1x20}
      - {series: 'powderd_frame_errors_total{instance="a", reason="unsupported"}', values: 5x3 0x20}
    alert_rule_test:
      - {alertname: PowderdFramesFailing, eval_time: 1m}
      - alertname: PowderdFramesFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: bad_chunk}
            exp_annotations: {summary: a answers frames with the error bad_chunk.}
      - {alertname: PowderdFramesFailing, eval_time: 8m}

  - name: a few evictions are let pass
    interval: 30s
    input_series:
      - {series: 'powderd_geometry_evictions_total{instance="a"}', values: 0+5x30}
      - {series: 'powderd_geometry_evictions_total{instance="few"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: PowderdGeometryChurn, eval_time: 2m}
      - alertname: PowderdGeometryChurn
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps evicting geometries. Raise --max-geometry-memory.}

  - name: only heavy and lasting back-pressure is reported
    interval: 30s
    input_series:
      - {series: 'powderd_backpressure_seconds_total{instance="a"}', values: 0+27x30}
      - {series: 'powderd_backpressure_seconds_total{instance="light"}', values: 0+6x30}
      - {series: 'powderd_backpressure_seconds_total{instance="burst"}', values: 0+30x10 300x20}
    alert_rule_test:
      - {alertname: PowderdBackPressure, eval_time: 9m}
      - alertname: PowderdBackPressure
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: "a holds senders back: its devices or its readers are too slow."

  - name: a bridge is missed only if there was one
    interval: 30s
    input_series:
      - {series: 'up{job="powderd-bridge", instance="a"}', values: 1 0 1 0x10}
      - {series: 'up{job="powderd-bridge", instance="never"}', values: 0x13}
    alert_rule_test:
      - {alertname: PowderdBridgeDown, eval_time: 2m}
      - alertname: PowderdBridgeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: powderd-bridge, instance: a}
            exp_annotations: {summary: "a has stopped, and forwards nothing."}

  - name: a bridge in trouble
    interval: 10s
    input_series:
      - {series: 'powderd_bridge_forward_wait_seconds_total{instance="a"}', values: 0+1x6 10+10x12}
      - {series: 'powderd_bridge_frames_total{instance="a", outcome="done"}', values: 0+9x18}
      - {series: 'powderd_bridge_frames_total{instance="a", outcome="dropped"}', values: 0x9 1x9}
      - {series: 'powderd_bridge_stale_calibration{instance="a"}', values: 0x9 1x9}
      - {series: 'powderd_bridge_forward_readers{instance="a"}', values: 1x9 2x9}
    alert_rule_test:
      - {alertname: PowderdBridgeForwardHeldUp, eval_time: 1m}
      - {alertname: PowderdBridgeForwardShared, eval_time: 1m}
      - {alertname: PowderdBridgeLosingFrames, eval_time: 1m}
      - {alertname: PowderdBridgeStaleCalibration, eval_time: 1m}
      - alertname: PowderdBridgeForwardHeldUp
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: No reader takes the raw frames from a.}
      - alertname: PowderdBridgeForwardShared
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: Several readers each get only a part of the raw frames from a.}
      - alertname: PowderdBridgeLosingFrames
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: dropped}
            exp_annotations: {summary: a has dropped frames. Its log says why.}
      - alertname: PowderdBridgeStaleCalibration
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot use its PONI or mask, and goes on with earlier ones."}

  - name: a bridge that may lose data
    interval: 10s
    input_series:
      - {series: 'powderd_bridge_crashed{instance="a"}', values: 0x9 1x9}
      - {series: 'powderd_bridge_waiting_files{instance="a"}', values: 0x9 2x9}
      - {series: 'powderd_bridge_detector_dropped_frames_total{instance="a"}', values: 0x9 7x9}
      - {series: 'powderd_bridge_detector_dropped_series_total{instance="b"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: PowderdBridgeCrashed, eval_time: 1m}
      - {alertname: PowderdBridgeDiskRefuses, eval_time: 1m}
      - {alertname: PowderdBridgeDetectorDropping, eval_time: 1m}
      - alertname: PowderdBridgeCrashed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a only forwards. Restart it between two series.}
      - alertname: PowderdBridgeDiskRefuses
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The disk of a takes no rows. Make room, and do not stop it."}
      - alertname: PowderdBridgeDetectorDropping
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a has held its detector up, and frames never came."}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b has held its detector up, and frames never came."}
