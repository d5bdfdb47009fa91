apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "irca.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "irca.selector" . | nindent 6 }}
