# Prometheus alerting rules. The first three need streams that have a ceiling or a floor, or that
# `livefit serve --metrics` selects.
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
      # The second half finds the server under any job's name, for a day after its last answer.
      - alert: LivefitDown
        expr: up{job="livefit"} == 0 or (up == 0 and on (job, instance) last_over_time(livefit_streams[1d]))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "livefit at {{ $labels.instance }} does not answer, so its other alerts are silent"
      - alert: LivefitCannotWrite
        expr: livefit_disk_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "livefit cannot write to its disk"
