# promtool test rules tests/alerts/alerts_test.yaml
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a handover is quiet, but an overlap, a stop and a vanished manager are not
    interval: 1m
    input_series:
      - {series: 'running_managed_controllers{name="project",manager="old"}', values: 1x4 0x15}
      - {series: 'running_managed_controllers{name="project",manager="new"}', values: 0x5 1x14}
      - {series: 'running_managed_controllers{name="bootstrap",manager="old"}', values: 1x20}
      - {series: 'running_managed_controllers{name="bootstrap",manager="new"}', values: 0x9 1x10}
      - {series: 'running_managed_controllers{name="backup",manager="old"}', values: 1x9 0x10}
      - {series: 'running_managed_controllers{name="claims",manager="airfield-server"}', values: 1x9 stale}
      - {series: 'running_managed_controllers{name="operator",manager="a"}', values: 1x20}
      - {series: 'running_managed_controllers{name="operator",manager="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: AirfieldControllerRunsTwice}
      - {eval_time: 7m, alertname: AirfieldControllerRunsNowhere}
      - eval_time: 15m
        alertname: AirfieldControllerRunsTwice
        exp_alerts:
          - exp_labels: {name: bootstrap, severity: critical}
            exp_annotations:
              summary: Controller bootstrap runs in several managers; check their leader migration configuration.
      - eval_time: 15m
        alertname: AirfieldControllerRunsNowhere
        exp_alerts:
          - exp_labels: {name: backup, severity: critical}
            exp_annotations: {summary: Controller backup runs nowhere.}
          - exp_labels: {name: claims, severity: critical}
            exp_annotations: {summary: Controller claims runs nowhere.}
  - name: each other alert fires for the cluster in trouble alone
    interval: 1m
    input_series:
      - {series: 'airfield_reconciles_total{cluster="bad",controller="project",result="error"}', values: 0+5x70}
      - {series: 'airfield_reconciles_total{cluster="good",controller="project",result="error"}', values: 0+1x70}
      - {series: 'airfield_reconciles_total{cluster="good",controller="project",result="success"}', values: 0+9x70}
      - {series: 'airfield_member_ready{cluster="bad",member="a"}', values: 0x70}
      - {series: 'airfield_member_ready{cluster="good",member="a"}', values: 1x70}
      - {series: 'airfield_requests_total{cluster="bad",code="503"}', values: 0+5x70}
      - {series: 'airfield_requests_total{cluster="good",code="404"}', values: 0+5x70}
      - {series: 'airfield_control_plane_certificate_expiry_timestamp_seconds{cluster="bad"}', values: 86400x70}
      - {series: 'airfield_control_plane_certificate_expiry_timestamp_seconds{cluster="good"}', values: 8640000x70}
      - {series: 'airfield_server_certificate_expiry_timestamp_seconds{cluster="bad"}', values: 86400x70}
      - {series: 'airfield_server_certificate_expiry_timestamp_seconds{cluster="good"}', values: 8640000x70}
      - {series: 'airfield_backups_total{cluster="bad",result="error"}', values: 0+4x70}
      - {series: 'airfield_backups_total{cluster="good",result="error"}', values: 0x50 1x19}
      - {series: 'airfield_backup_stream_lag_seconds{cluster="bad"}', values: 0x59 60+60x10}
      - {series: 'airfield_backup_stream_lag_seconds{cluster="good"}', values: 2x63 70 130 2x5}
    promql_expr_test:
      - expr: count by (cluster) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{cluster="bad"}', value: 7}]
