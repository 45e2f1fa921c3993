# Alert rules for docd gateways that Prometheus scrapes as the job "docd". The thresholds are
# starting points.
groups:
  - name: docd
    rules:
      - alert: DocdDown
        expr: up{job="docd"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "docd on {{ $labels.instance }} cannot be scraped"
          description: Check that it runs, and that Allow= of its http:// listener has Prometheus.

      - alert: DocdUpstreamDown
        expr: docd_upstream_down == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.uri }} does not answer {{ $labels.instance }}"
          description: '"docctl status" has the last error.'

      # Blocked names are refusals, not failures.
      - alert: DocdLookupsFail
        expr: >
          sum without (code) (rate(docd_failures_total{code!="blocked"}[5m]))
            > 0.05 * rate(docd_queries_total[5m])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "More than 5% of the lookups on {{ $labels.instance }} fail"
          description: docd_failures_total has the cause in its label "code".

      - alert: DocdLookupsAreSlow
        expr: histogram_quantile(0.95, rate(docd_query_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One lookup in twenty on {{ $labels.instance }} takes over a second"
          description: '"docctl monitor" shows the names, and "docctl status" the round trips.'

      - alert: DocdDropsWork
        expr: rate(docd_dropped_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has no room for {{ $labels.what }}"
          description: '"docctl devices --sort queries" shows who asks the most.'

      - alert: DocdRefusesKeys
        expr: rate(docd_refused_total{reason="unknownKey"}[15m]) > 0.1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Devices keep using keys that {{ $labels.instance }} does not have"
          description: '"docctl status" has the last key ID and its address.'

      - alert: DocdReloadFailed
        expr: increase(docd_events_total{event="failedReloads"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has turned down a new configuration"
          description: It would not start with that one. "docd --check" names the mistake.
