# For `promtool test rules`.
rule_files: [../../k8s/chart/files/alerts.yaml]
tests:
  - name: a Service without an address, across a change of leader, unless it is paused
    interval: 1m
    input_series:
      - {series: 'robotlb_service_has_address{namespace="shop", service="stuck", pod="a"}', values: 0x5 stale}
      - {series: 'robotlb_service_has_address{namespace="shop", service="stuck", pod="b"}', values: _x6 0x20}
      - {series: 'robotlb_service_paused{namespace="shop", service="stuck", pod="b"}', values: _x6 0x20}
      - {series: 'robotlb_service_has_address{namespace="shop", service="slow"}', values: 0x8 1x20}
      - {series: 'robotlb_service_has_address{namespace="test", service="stuck"}', values: 0x20}
      - {series: 'robotlb_service_paused{namespace="test", service="stuck"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: RobotlbServiceWithoutAddress, exp_alerts: []}
      - eval_time: 10m
        alertname: RobotlbServiceWithoutAddress
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, service: stuck}
            exp_annotations:
              summary: Service shop/stuck has no address.
              description: Its Events and its robotlb/Ready condition say why.

  - name: no healthy target for more than two resyncs, unless the Service is paused
    interval: 1m
    input_series:
      - {series: 'robotlb_service_targets_healthy{namespace="shop", service="down"}', values: 0x20}
      - {series: 'robotlb_service_targets_healthy{namespace="shop", service="one"}', values: 1x20}
      - {series: 'robotlb_service_targets_healthy{namespace="shop", service="blip"}', values: 0x10 3x9}
      - {series: 'robotlb_service_targets_healthy{namespace="shop", service="paused"}', values: 0x20}
      - {series: 'robotlb_service_paused{namespace="shop", service="paused"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 11m, alertname: RobotlbNoHealthyTarget, exp_alerts: []}
      - eval_time: 12m
        alertname: RobotlbNoHealthyTarget
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, service: down}
            exp_annotations:
              summary: The balancer of shop/down has no healthy target.
              description: Check the Service's Pods, and that the balancer can reach the node ports.

  - name: the budget is judged as a share of the project's own limit
    interval: 1m
    input_series:
      - {series: robotlb_hcloud_rate_limit, values: 10000x60}
      - {series: robotlb_hcloud_rate_limit_remaining, values: 2000x19 1500x19 9000x20}
    alert_rule_test:
      - {eval_time: 34m, alertname: RobotlbBudgetLow, exp_alerts: []}
      - eval_time: 35m
        alertname: RobotlbBudgetLow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Only 15% of the Hetzner request budget is left.
              description: All tools in the project share it. robotlb_hcloud_requests_total is robotlb's part.
      - {eval_time: 40m, alertname: RobotlbBudgetLow, exp_alerts: []}

  - name: a standby beside a leader is fine, and standbys alone are not
    interval: 1m
    input_series:
      - {series: 'robotlb_leader_status{pod="a"}', values: 1x9 0x10}
      - {series: 'robotlb_leader_status{pod="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: RobotlbNoLeader, exp_alerts: []}
      - eval_time: 15m
        alertname: RobotlbNoLeader
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No robotlb pod holds the Lease.
              description: Balancers keep serving, but follow no change. Check the pods and their logs.

  - name: no pod is up
    interval: 1m
    input_series:
      - {series: robotlb_leader_status, values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: RobotlbNoLeader, exp_alerts: []}
      - {eval_time: 15m, alertname: RobotlbNoLeader, exp_alerts: *no-leader}

  - name: a silent watch, and not an idle one
    interval: 1m
    input_series:
      - {series: 'robotlb_watch_silence_seconds{kind="nodes"}', values: 0+60x10}
      - {series: 'robotlb_watch_silence_seconds{kind="services"}', values: 60x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: RobotlbWatchStalled, exp_alerts: []}
      - eval_time: 6m
        alertname: RobotlbWatchStalled
        exp_alerts:
          - exp_labels: {severity: warning, kind: nodes}
            exp_annotations:
              summary: The watch on nodes gets no answer from the API server.
              description: robotlb works from an old view of the cluster. Its log has the error.
