{{/* Short enough for the label that Kubernetes derives from a StatefulSet's name. */}}
{{- define "irca.name" -}}
{{ printf "%s-gateway" (.Release.Name | trunc 44 | trimSuffix "-") }}
{{- end }}

{{- define "irca.host" -}}
{{ include "irca.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "irca.selector" -}}
app.kubernetes.io/name: irca
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "irca.labels" -}}
{{ include "irca.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "irca.metadata" -}}
name: {{ include "irca.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "irca.labels" . | nindent 2 }}
{{- end }}
