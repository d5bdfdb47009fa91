apiVersion: v1
kind: ServiceAccount
metadata: {{- include "irca.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.kubernetes.enrolment }}
{{- $role := printf "irca:%s:%s" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "irca.labels" . | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "irca.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "irca.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
