# Prometheus alert rules for `hivetop record --metrics`. They expect a scrape job named hivetop.
groups:
  - name: hivetop
    rules:
      - alert: HivetopGone
        expr: up{job="hivetop"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "hivetop on {{ $labels.instance }} does not answer, so no other alert here can fire"

      - alert: SourceLost
        expr: hivetop_source_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.source }} does not answer, or its data is old"

      - alert: JobsNotDone
        expr: hivetop_finding{kind=~"down|crashing|errors|unserved|stuck"}
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.scope }} {{ $labels.subject }}: {{ $labels.kind }}"

      - alert: WorkersStrained
        expr: hivetop_finding{kind=~"short|memory|busy|backlog|failed|unreadable|empty"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.scope }} {{ $labels.subject }}: {{ $labels.kind }}"

      - alert: ErrorsNotJudged
        expr: hivetop_unjudged
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.scope }} {{ $labels.subject }} may be in trouble; hivetop check says why"

      # A limit of your own, in place of a finding.
      - alert: JobWaitsLong
        expr: max without (bound) (hivetop_queue_oldest_wait_seconds{bound!="at_most"}) > 300
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "the next job of queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}"
