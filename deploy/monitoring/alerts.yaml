# Prometheus rules. Where one Prometheus sees several clusters, it must tell them apart by a `cluster` label.
groups:
  - name: airfield-controllers
    rules:
      # Each control plane has an operator of its own.
      - alert: AirfieldControllerRunsTwice
        expr: sum by (cluster, name) (running_managed_controllers{name!="operator"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Controller {{ $labels.name }} runs in several managers; check their leader migration configuration.
      # A series that has vanished counts as 0 for a day.
      - alert: AirfieldControllerRunsNowhere
        expr: >-
          group by (cluster, name) (last_over_time(running_managed_controllers{name!="operator"}[1d]))
          unless sum by (cluster, name) (running_managed_controllers) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Controller {{ $labels.name }} runs nowhere.
      - alert: AirfieldReconcilesFailing
        expr: >-
          sum by (cluster, controller) (rate(airfield_reconciles_total{result="error"}[10m]))
          / sum by (cluster, controller) (rate(airfield_reconciles_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of the reconciles of {{ $labels.controller }} fail; its log says why.
  - name: airfield-hub
    rules:
      - alert: AirfieldMemberNotReady
        expr: max by (cluster, member) (airfield_member_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Member {{ $labels.member }} is not ready; `kubectl get members -o wide` says why.
      - alert: AirfieldRequestsFailing
        expr: >-
          sum by (cluster) (rate(airfield_requests_total{code=~"5.."}[5m]))
          / sum by (cluster) (rate(airfield_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the requests to the fleet API fail.
      - alert: AirfieldServerCertificateExpiring
        expr: min by (cluster) (airfield_server_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The server's certificate expires within 14 days, and the fleet API with it.
  - name: airfield-control-planes
    rules:
      - alert: AirfieldCertificateExpiring
        expr: min by (cluster) (airfield_control_plane_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A control plane's certificate expires within 14 days; see status.certificatesExpireAt.
      - alert: AirfieldBackupsFailing
        expr: sum by (cluster) (increase(airfield_backups_total{result="error"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Backups keep failing; the condition BackedUp of the control planes says why.
      - alert: AirfieldBackupStreamLagging
        expr: max by (cluster) (airfield_backup_stream_lag_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Changes are not reaching the backup target; the condition BackupStreaming of the control planes says why.
