{{- if and (gt (int .Values.replicas) 1) (not .Values.database.secret) }}
{{- fail "gateways on SQLite would each be a mesh of their own: set database.secret, as values-ha.yaml does, or replicas=1" }}
{{- end }}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace (include "irca.name" .) }}
{{- if and $live .Values.database.secret (not .Values.database.moved) }}
{{- if not (contains `"name":"IRCA_DATABASE"` (toJson $live.spec.template.spec.containers)) }}
{{- fail "this release's mesh is in SQLite, and gateways on an empty database would start a second one: run `irca move` as docs/kubernetes.md says, and then set database.moved=true" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "irca.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "irca.name" . }}-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "irca.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "irca.selector" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "irca.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each mount would open the keys to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - gateway
            - --data=/data
            - --model-cache=/data/models
            - --policy=/etc/irca/policy.yaml
            - --listen=:8470
            - --admin-listen=:8473
            - --host={{ include "irca.host" . }}
            {{- if .Values.kubernetes.enrolment }}
            - {{ printf "--kubernetes-api=%s" .Values.kubernetes.api | quote }}
            - --kubernetes-ca=/run/irca/ca.crt
            - --kubernetes-token-file=/run/irca/token
            {{- end }}
            {{- if .Values.metricsTokenSecret }}
            - --metrics-token-file=/run/metrics/token
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with .Values.database.secret }}
            - name: IRCA_DATABASE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            - name: IRCA_DATABASE_KEY
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: key}}
            {{- end }}
            - {name: TMPDIR, value: /tmp}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: tls, containerPort: 8470}
            - {name: admin, containerPort: 8473}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            # The whole directory: a subPath is never updated.
            - {name: policy, mountPath: /etc/irca, readOnly: true}
            {{- if .Values.kubernetes.enrolment }}
            - {name: api-access, mountPath: /run/irca, readOnly: true}
            {{- end }}
            {{- if .Values.metricsTokenSecret }}
            - {name: metrics-token, mountPath: /run/metrics, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: policy
          configMap:
            name: {{ .Values.policyConfigMap | default (include "irca.name" .) | quote }}
        {{- if .Values.kubernetes.enrolment }}
        - name: api-access
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- with .Values.metricsTokenSecret }}
        - name: metrics-token
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "irca.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
