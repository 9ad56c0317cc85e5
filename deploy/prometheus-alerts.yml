# Alert rules for a Fyber gateway that Prometheus scrapes as the job "fyber". See docs/http.md.
groups:
  - name: fyber
    rules:
      - alert: FyberGatewayDown
        expr: up{job="fyber"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. If it is down, the nodes' queues are filling."

      - alert: FyberStoreFailing
        expr: fyber_store_healthy == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The store is failing, and nothing is acknowledged. `fyber status` says why."

      - alert: FyberRetentionFailing
        expr: fyber_retention_healthy == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Old readings cannot be deleted, so the disk will fill. See `fyber status` and `fyber check`."

      - alert: FyberFleetOverdue
        expr: |
          sum by (job, instance, class) (fyber_devices{health="overdue"})
            / sum by (job, instance, class) (fyber_devices{health=~"ok|overdue"}) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the class {{ $labels.class }} is overdue. See `fyber device list --overdue`."

      - alert: FyberReadingsStopped
        expr: |
          increase(fyber_readings_stored_total[2h]) == 0
            and increase(fyber_readings_stored_total[1d]) > 100
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Readings were arriving, and none has for two hours. Check the path to the gateway's UDP port."

      - alert: FyberReadingsLost
        expr: increase(fyber_readings_lost_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Nodes lost readings before delivering them. Their link histories show the gaps."

      - alert: FyberOutputBehind
        expr: fyber_output_backlog_readings > 100 and deriv(fyber_output_backlog_readings[30m]) >= 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.output }} output is behind and not catching up. The gateway's log says why."

      - alert: FyberMessagesRefused
        expr: delta(fyber_mqtt_refused_messages[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The MQTT broker refuses some {{ $labels.kind }}, which are set aside. The gateway's log names the topics."

      - alert: FyberWebhookFailing
        expr: fyber_webhook_healthy == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.webhook }} takes no {{ $labels.log }}. The gateway's log says why."

      - alert: FyberCloneSuspected
        expr: fyber_clone_warnings > fyber_clone_warnings offset 1d or (fyber_clone_warnings > 0 unless fyber_clone_warnings offset 1d)
        labels: { severity: warning }
        annotations:
          summary: "Two nodes seem to share an identity. See `fyber device list --cloned`."

      - alert: FyberNodesRefused
        expr: increase(fyber_drops_total{reason=~"unknown_device|unknown_class|unknown_node_key|no_common_suite"}[2h]) > 0
        for: 3h
        labels: { severity: warning }
        annotations:
          summary: "Nodes keep being refused ({{ $labels.reason }}). The gateway's log names them."

      - alert: FyberOverloaded
        expr: rate(fyber_drops_total{reason=~"overloaded|evicted"}[5m]) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The gateway is shedding work ({{ $labels.reason }}). Look for a flood or a slow disk, or raise [limits]."

      - alert: FyberRolloutPaused
        expr: fyber_rollout_paused_itself == 1
        labels: { severity: warning }
        annotations:
          summary: "The rollout of {{ $labels.version }} has paused itself. `fyber update rollouts` says why."

      - alert: FyberReloadRefused
        expr: fyber_config_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "fyber.toml was refused, and the gateway would not start with it. Run `fyber config check`."
