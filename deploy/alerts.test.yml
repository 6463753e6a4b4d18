rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'livefit_stream_time_to_threshold_seconds{stream="soon"}', values: 7200x70 }
      - { series: 'livefit_stream_time_to_threshold_seconds{stream="later"}', values: 90000x70 }
      - { series: 'livefit_stream_last_seen_timestamp_seconds{stream="quiet"}', values: 0x70 }
      - { series: 'livefit_stream_last_seen_timestamp_seconds{stream="lively"}', values: 0+60x70 }
      - { series: 'livefit_stream_alarm_run{stream="spike"}', values: 1x70 }
      - { series: 'livefit_stream_alarm_run{stream="failing"}', values: 0x5 4x64 }
      - { series: 'livefit_stream_restarts_total{stream="jumped"}', values: 2x5 3x64 }
      - { series: livefit_disk_failing, values: 0x5 1x64 }
      - { series: 'livefit_stream_time_to_threshold_seconds{stream="saturated"}', values: _x19 0x50 }
      - { series: 'up{job="trends", instance="a:7412"}', values: 1x5 0x64 }
      - { series: 'livefit_streams{job="trends", instance="a:7412"}', values: 3x5 }
      - { series: 'up{job="node", instance="b:9100"}', values: 0x70 }
    alert_rule_test:
      - { eval_time: 5m, alertname: LivefitDown }
      - eval_time: 30m
        alertname: LivefitDown
        exp_alerts:
          - exp_labels: { job: trends, instance: "a:7412", severity: critical }
            exp_annotations: { summary: "livefit at a:7412 does not answer, so its other alerts are silent" }
      - eval_time: 30m
        alertname: LivefitFullWithinADay
        exp_alerts:
          - exp_labels: { stream: soon, severity: warning }
            exp_annotations: { summary: soon reaches its threshold in 2h 0m 0s }
          - exp_labels: { stream: saturated, severity: warning }
            exp_annotations: { summary: saturated reaches its threshold in 0s }
      - { eval_time: 2m, alertname: LivefitFullWithinADay }
      - eval_time: 10m
        alertname: LivefitFullWithinADay
        exp_alerts:
          - exp_labels: { stream: soon, severity: warning }
            exp_annotations: { summary: soon reaches its threshold in 2h 0m 0s }
      - { eval_time: 59m, alertname: LivefitStreamSilent }
      - eval_time: 65m
        alertname: LivefitStreamSilent
        exp_alerts:
          - exp_labels: { stream: quiet, severity: warning }
            exp_annotations: { summary: quiet has sent nothing for over an hour }
      - { eval_time: 4m, alertname: LivefitStreamAlarming }
      - eval_time: 10m
        alertname: LivefitStreamAlarming
        exp_alerts:
          - exp_labels: { stream: failing, severity: warning }
            exp_annotations: { summary: failing has left its line }
          - exp_labels: { stream: jumped, severity: warning }
            exp_annotations: { summary: jumped has left its line }
      - eval_time: 10m
        alertname: LivefitCannotWrite
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: livefit cannot write to its disk }
