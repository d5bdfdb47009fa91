# Prometheus alert rules for irca. They expect a scrape job whose name contains "irca".
# All but IrcaNodeNotServing and IrcaDecisionsWaiting work without the metrics token.
groups:
  - name: irca
    rules:
      - alert: IrcaDown
        expr: up{job=~".*irca.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Run irca status, and check the metrics token."

      - alert: IrcaSidecarCutOff
        expr: irca_xds_silence_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not hear from the gateway, so no revocation reaches it. Run irca check beside it."

      # An instance that has died counts as behind for two minutes.
      - alert: IrcaRevisionNotEnforced
        expr: irca_xds_instances_behind > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Instances have not acknowledged the revision of {{ $labels.instance }}. Run irca status."

      - alert: IrcaPolicyRejected
        expr: irca_policy_rejected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps its old policy, since the file has an error. Run irca status."

      - alert: IrcaCertificateNotRenewed
        expr: irca_certificate_renewal_due == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its certificate. See its log."

      - alert: IrcaRootExpiring
        expr: min by (job) (irca_certificate_expiry_timestamp_seconds{certificate="root"}) - time() < 90 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The mesh's root certificate expires within 90 days. Plan a new mesh."

      - alert: IrcaOutcomeUnknown
        expr: increase(irca_calls_total{outcome="unknown"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A write at {{ $labels.instance }} was sent and not answered. Find out whether it took effect."

      - alert: IrcaTokenMisuse
        expr: increase(irca_refusals_total{role="ingress", reason=~"wrong_subject|params_mismatch"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a DET that was used for what it does not permit ({{ $labels.reason }}). Run irca audit show."

      - alert: IrcaCallsFailing
        expr: |
          sum by (job, instance) (rate(irca_refusals_total{role="egress", reason=~"gateway_unavailable|upstream_unavailable|stale_state"}[5m]))
            > 0.05 * sum by (job, instance) (rate(irca_egress_calls_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the calls through {{ $labels.instance }} find the gateway or a server unavailable."

      - alert: IrcaMintsSlow
        expr: histogram_quantile(0.99, rate(irca_mint_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 250 ms for 1% of DETs. Look at its disk and its database."

      # A busy ingress always has the last second's lines, so this asks for more than a minute's.
      - alert: IrcaAuditBacklog
        expr: irca_audit_backlog_records > on (job, instance) 2 * sum by (job, instance) (increase(irca_calls_total[1m])) + 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gateway lacks audit records of {{ $labels.instance }}. Keep its --data, and see its log."

      - alert: IrcaLedgerBacklog
        expr: irca_ledger_backlog_outcomes > 1000
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store the outcomes of writes. Look at its disk."

      - alert: IrcaNodeNotServing
        expr: max by (job, node) (irca_instances{state="serving"}) == 0 and on (job, node) irca_capabilities{state="unavailable"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.node }} serves its capabilities. Run irca status."

      - alert: IrcaDecisionsWaiting
        expr: max by (job) (irca_pending_decisions) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Calls or definitions wait for an operator. Run irca pending."
