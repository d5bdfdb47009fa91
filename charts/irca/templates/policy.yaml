{{- if eq (empty .Values.policy) (empty .Values.policyConfigMap) }}
{{- fail "give the policy in one way: --set-file policy=policy.yaml, or --set policyConfigMap=NAME" }}
{{- end }}
{{- with .Values.policy }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "irca.metadata" $ | nindent 2 }}
data: {{- dict "policy.yaml" . | toYaml | nindent 2 }}
{{ end }}
