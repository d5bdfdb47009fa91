# promtool test rules alerts_test.yml
# Each alert has a series that must fire it, on the instance "bad", and one that comes close, on "good".
rule_files: [alerts.yml]
tests:
  - name: gauges
    interval: 1m
    input_series:
      - {series: 'up{job="irca", instance="bad"}', values: 0x15}
      - {series: 'up{job="irca", instance="good"}', values: 1x13 0 0}
      - {series: 'up{job="other", instance="good"}', values: 0x15}
      - {series: 'irca_xds_silence_seconds{job="irca", instance="bad"}', values: 0+60x15}
      - {series: 'irca_xds_silence_seconds{job="irca", instance="good"}', values: 2x14 30}
      - {series: 'irca_xds_instances_behind{job="irca", instance="bad"}', values: 1x15}
      - {series: 'irca_xds_instances_behind{job="irca", instance="good"}', values: 0x12 1 1 1}
      - {series: 'irca_policy_rejected{job="irca", instance="bad"}', values: 1x15}
      - {series: 'irca_policy_rejected{job="irca", instance="good"}', values: 1x14 0}
      - {series: 'irca_certificate_renewal_due{job="irca", instance="bad"}', values: 1x15}
      - {series: 'irca_certificate_renewal_due{job="irca", instance="good"}', values: 0x14 1}
      - {series: 'irca_ledger_backlog_outcomes{job="irca", instance="bad"}', values: 0+500x15}
      - {series: 'irca_ledger_backlog_outcomes{job="irca", instance="good"}', values: 50x15}
      - {series: 'irca_certificate_expiry_timestamp_seconds{job="bad", certificate="root"}', values: 7000000x15}
      - {series: 'irca_certificate_expiry_timestamp_seconds{job="good", certificate="root"}', values: 8000000x15}
      - {series: 'irca_certificate_expiry_timestamp_seconds{job="good", certificate="svid"}', values: 3600x15}
      - {series: 'irca_pending_decisions{job="bad"}', values: 1x15}
      - {series: 'irca_pending_decisions{job="good"}', values: 0x10 2x4}
    promql_expr_test:
      - expr: count by (alertname, job, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="IrcaDown", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaSidecarCutOff", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaRevisionNotEnforced", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaPolicyRejected", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaCertificateNotRenewed", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaLedgerBacklog", job="irca", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaRootExpiring", job="bad"}', value: 1}
          - {labels: '{alertname="IrcaDecisionsWaiting", job="bad"}', value: 1}

  - name: traffic
    interval: 30s
    input_series:
      - {series: 'irca_calls_total{job="irca", instance="bad", outcome="unknown"}', values: 0x25 1x4}
      - {series: 'irca_calls_total{job="irca", instance="good", outcome="unknown"}', values: 3x30}
      - {series: 'irca_calls_total{job="irca", instance="good", outcome="answered"}', values: 0+300000x30}
      - {series: 'irca_audit_backlog_records{job="irca", instance="bad"}', values: 0+100x30}
      - {series: 'irca_audit_backlog_records{job="irca", instance="good"}', values: 20000x30}
      - {series: 'irca_refusals_total{job="irca", instance="bad", role="ingress", reason="wrong_subject"}', values: 0x25 1x4}
      - {series: 'irca_refusals_total{job="irca", instance="good", role="ingress", reason="det_expired"}', values: 0+1x30}
      - {series: 'irca_egress_calls_total{job="irca", instance="bad", outcome="answered"}', values: 0+100x30}
      - {series: 'irca_egress_calls_total{job="irca", instance="good", outcome="answered"}', values: 0+100x30}
      - {series: 'irca_refusals_total{job="irca", instance="bad", role="egress", reason="upstream_unavailable"}', values: 0+6x30}
      - {series: 'irca_refusals_total{job="irca", instance="good", role="egress", reason="upstream_unavailable"}', values: 0+4x30}
      - {series: 'irca_refusals_total{job="irca", instance="good", role="egress", reason="policy_denied"}', values: 0+50x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="bad", le="0.25"}', values: 0+980x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="bad", le="1"}', values: 0+1000x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="bad", le="+Inf"}', values: 0+1000x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="good", le="0.25"}', values: 0+995x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="good", le="1"}', values: 0+1000x30}
      - {series: 'irca_mint_duration_seconds_bucket{job="irca", instance="good", le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="IrcaOutcomeUnknown", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaAuditBacklog", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaTokenMisuse", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaCallsFailing", instance="bad"}', value: 1}
          - {labels: '{alertname="IrcaMintsSlow", instance="bad"}', value: 1}

  - name: a node that only calls has nothing to serve
    interval: 1m
    input_series:
      - {series: 'irca_instances{job="irca", node="bank", state="serving"}', values: 1 0x5}
      - {series: 'irca_capabilities{job="irca", node="bank", state="unavailable"}', values: _ 3x5}
      - {series: 'irca_instances{job="irca", node="crm", state="serving"}', values: 1x6}
      - {series: 'irca_capabilities{job="irca", node="crm", state="unavailable"}', values: 1x6}
      - {series: 'irca_instances{job="irca", node="agent", state="serving"}', values: 0x6}
    alert_rule_test:
      - {alertname: IrcaNodeNotServing, eval_time: 2m}
      - alertname: IrcaNodeNotServing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: irca, node: bank, severity: critical}
            exp_annotations: {summary: No instance of bank serves its capabilities. Run irca status.}
