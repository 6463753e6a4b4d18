# Prometheus alerting rules. The first three need streams that `livefit serve --metrics` selects.
groups:
  - name: livefit
    rules:
      - alert: LivefitFullWithinADay
        expr: livefit_stream_time_to_threshold_seconds < 86400
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} reaches its threshold in {{ $value | humanizeDuration }}"
      - alert: LivefitStreamSilent
        expr: time() - livefit_stream_last_seen_timestamp_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} has sent nothing for over an hour"
      # With restart_after, a run ends in a restart before a scrape can see it.
      - alert: LivefitStreamAlarming
        expr: livefit_stream_alarm_run >= 3 or increase(livefit_stream_restarts_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} has left its line"
      - alert: LivefitCannotWrite
        expr: livefit_disk_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "livefit cannot write to its disk"
