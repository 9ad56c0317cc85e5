# For `promtool test rules`: a healthy gateway raises nothing, and each fault raises its alert.
rule_files: [../../deploy/prometheus-alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="fyber"}', values: 1x300 }
      - { series: fyber_store_healthy, values: 1x300 }
      - { series: fyber_retention_healthy, values: 1x300 }
      - { series: fyber_config_healthy, values: 1x300 }
      - { series: 'fyber_devices{class="a",health="ok"}', values: 95x300 }
      - { series: 'fyber_devices{class="a",health="overdue"}', values: 5x300 }
      - { series: 'fyber_devices{class="empty",health="ok"}', values: 0x300 }
      - { series: 'fyber_devices{class="empty",health="overdue"}', values: 0x300 }
      - { series: fyber_readings_stored_total, values: 0+10x300 }
      - { series: fyber_readings_lost_total, values: 7x300 }
      - { series: fyber_output_backlog_readings, values: 3000-10x300 }
      - { series: fyber_mqtt_refused_messages, values: 5x300 }
      - { series: fyber_clone_warnings, values: 0x300 }
      - { series: 'fyber_webhook_healthy{webhook="a"}', values: 1x100 0x10 1x190 }
      - { series: 'fyber_rollout_paused_itself{version="2"}', values: 0x300 }
      - { series: 'fyber_drops_total{reason="unknown_device"}', values: 0x100 3x200 }
      - { series: 'fyber_drops_total{reason="late"}', values: 0+600x300 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', eval_time: 5h, exp_samples: [] }

  - interval: 1m
    input_series:
      - { series: 'up{job="fyber"}', values: 0x300 }
      - { series: fyber_store_healthy, values: 0x300 }
      - { series: fyber_retention_healthy, values: 0x300 }
      - { series: fyber_config_healthy, values: 0x300 }
      - { series: 'fyber_devices{class="a",health="ok"}', values: 80x300 }
      - { series: 'fyber_devices{class="a",health="overdue"}', values: 20x300 }
      - { series: 'fyber_devices{class="a",health="never_seen"}', values: 900x300 }
      - { series: fyber_readings_stored_total, values: 0+10x100 1000x200 }
      - { series: fyber_readings_lost_total, values: 0x280 7x20 }
      - { series: fyber_output_backlog_readings, values: 0+10x300 }
      - { series: fyber_mqtt_refused_messages, values: 0+1x300 }
      - { series: fyber_clone_warnings, values: 0x200 1x100 }
      - { series: 'fyber_webhook_healthy{webhook="a"}', values: 1x200 0x100 }
      - { series: 'fyber_rollout_paused_itself{version="2"}', values: 0x200 1x100 }
      - { series: 'fyber_drops_total{reason="unknown_device"}', values: 0+1x300 }
      - { series: 'fyber_drops_total{reason="overloaded"}', values: 0+600x300 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - { labels: '{alertname="FyberGatewayDown"}', value: 1 }
          - { labels: '{alertname="FyberStoreFailing"}', value: 1 }
          - { labels: '{alertname="FyberRetentionFailing"}', value: 1 }
          - { labels: '{alertname="FyberFleetOverdue"}', value: 1 }
          - { labels: '{alertname="FyberReadingsStopped"}', value: 1 }
          - { labels: '{alertname="FyberReadingsLost"}', value: 1 }
          - { labels: '{alertname="FyberCloneSuspected"}', value: 1 }
          - { labels: '{alertname="FyberNodesRefused"}', value: 1 }
          - { labels: '{alertname="FyberOverloaded"}', value: 1 }
          - { labels: '{alertname="FyberReloadRefused"}', value: 1 }
          - { labels: '{alertname="FyberOutputBehind"}', value: 1 }
          - { labels: '{alertname="FyberMessagesRefused"}', value: 1 }
          - { labels: '{alertname="FyberRolloutPaused"}', value: 1 }
          - { labels: '{alertname="FyberWebhookFailing"}', value: 1 }
