# For daemons that are scraped under the job name "powderd".
groups:
  - name: powderd
    rules:
      - alert: PowderdDown
        expr: up{job="powderd"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its log says why it stopped."

      - alert: PowderdMissing
        expr: absent(up{job="powderd"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus finds no daemon to scrape.

      # The daemon exits within seconds of the failure, so a single sample has to be enough.
      - alert: PowderdDeviceFailed
        expr: min_over_time(powderd_device_healthy[10m]) == 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has failed. Look for Xid in dmesg."

      # Also catches failures that fall between two scrapes.
      - alert: PowderdRestarting
        expr: changes(process_start_time_seconds{job="powderd"}[30m]) > 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      # For a daemon whose --stall-timeout is long or off. Others exit, and are seen to restart.
      - alert: PowderdDeviceStalled
        expr: powderd_queue_depth > 0 and rate(powderd_input_bytes_total[1m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has work but finishes none."

      - alert: PowderdFramesFailing
        expr: increase(powderd_frame_errors_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} answers frames with the error {{ $labels.reason }}."

      # Each one that is needed again must be built again.
      - alert: PowderdGeometryChurn
        expr: increase(powderd_geometry_evictions_total[10m]) > 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps evicting geometries. Raise --max-geometry-memory."

      # Reprocessing at full speed does this too. With a detector sending, it means falling behind.
      - alert: PowderdBackPressure
        expr: rate(powderd_backpressure_seconds_total[2m]) > 0.5
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} holds senders back: its devices or its readers are too slow."

  # For bridges that are scraped under the job name "powderd-bridge".
  - name: powderd-bridge
    rules:
      - alert: PowderdBridgeDown
        expr: up{job="powderd-bridge"} == 0 and max_over_time(up{job="powderd-bridge"}[1h]) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has stopped, and forwards nothing."

      - alert: PowderdBridgeForwardHeldUp
        expr: rate(powderd_bridge_forward_wait_seconds_total[30s]) > 0.5
        labels:
          severity: critical
        annotations:
          summary: "No reader takes the raw frames from {{ $labels.instance }}."

      - alert: PowderdBridgeForwardShared
        expr: powderd_bridge_forward_readers > 1
        labels:
          severity: critical
        annotations:
          summary: "Several readers each get only a part of the raw frames from {{ $labels.instance }}."

      - alert: PowderdBridgeCrashed
        expr: powderd_bridge_crashed == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} only forwards. Restart it between two series."

      - alert: PowderdBridgeDiskRefuses
        expr: powderd_bridge_waiting_files > 0
        labels:
          severity: critical
        annotations:
          summary: "The disk of {{ $labels.instance }} takes no rows. Make room, and do not stop it."

      - alert: PowderdBridgeDetectorDropping
        expr: >-
          increase(powderd_bridge_detector_dropped_frames_total[5m]) > 0
          or increase(powderd_bridge_detector_dropped_series_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has held its detector up, and frames never came."

      - alert: PowderdBridgeLosingFrames
        expr: increase(powderd_bridge_frames_total{outcome=~"dropped|failed"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.outcome }} frames. Its log says why."

      - alert: PowderdBridgeStaleCalibration
        expr: powderd_bridge_stale_calibration == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot use its PONI or mask, and goes on with earlier ones."
