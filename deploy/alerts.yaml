# Prometheus alert rules. Every replica reports the store's figures, hence the `max`.
groups:
  - name: qloop
    rules:
      - alert: QloopStoreDown
        expr: qloop_store_up == 0
        for: 1m
        annotations:
          summary: A replica cannot read the store. Actions go on, but nothing is stored.
      - alert: QloopNoLearner
        expr: max(qloop_learners) == 0
        for: 1m
        annotations:
          summary: No learner is running. Transitions are stored, but not learned.
      - alert: QloopLearnerBehind
        expr: max by (policy) (qloop_learner_lag) > 100000
        for: 2m
        annotations:
          summary: "{{ $labels.policy }} is far behind. Past --max-lag its posts get 429."
      - alert: QloopErrors
        expr: sum(rate(qloop_requests_total{status=~"5.."}[5m])) / sum(rate(qloop_requests_total[5m])) > 0.01
        for: 5m
        annotations:
          summary: Over 1% of requests fail.
      - alert: QloopSlowSteps
        expr: histogram_quantile(0.99, sum by (le) (rate(qloop_request_seconds_bucket{route=~"act|step|stream"}[5m]))) > 0.016
        for: 10m
        annotations:
          summary: Over 1% of actions take longer than a frame.
      - alert: QloopGuardStepIn
        expr: max by (policy, kind) (increase(qloop_events_total{kind=~"fallen|diverged"}[15m])) > 0
        annotations:
          summary: "{{ $labels.policy }} has {{ $labels.kind }}. Its events say why."
