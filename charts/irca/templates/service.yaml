apiVersion: v1
kind: Service
metadata: {{- include "irca.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "irca.selector" . | nindent 4 }}
  ports:
    - name: tls
      port: {{ .Values.service.port }}
      targetPort: tls
---
# Names each gateway, and keeps the admin port off any load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "irca.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "irca.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "irca.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: 8473
      targetPort: admin
