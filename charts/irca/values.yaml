image:
  repository: "" # required: where you pushed the image that the Dockerfile builds
  tag: "" # required
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Give one: the policy's text (--set-file policy=policy.yaml), or a ConfigMap that has it as policy.yaml.
policy: ""
policyConfigMap: ""

# More than one needs a database.
replicas: 1
database:
  # A Secret with `url` (postgres://...) and `key` (openssl rand -base64 32). Without one, the store is SQLite.
  secret: ""
  # Set it for the one upgrade that takes a release off SQLite, once `irca move` has run.
  moved: false

# Each gateway's volume: its audit logs, the model cache and, without a database, the store and the keys.
storage:
  size: 10Gi
  className: ""

kubernetes:
  # Whether pods enrol with ServiceAccount tokens. Without it, the gateway gets no rights in the cluster.
  enrolment: true
  api: https://kubernetes.default.svc

service:
  type: ClusterIP
  port: 8470
  annotations: {}

# A Secret with `token`, for which /metrics names nodes and capabilities. The ServiceMonitor sends it.
metricsTokenSecret: ""
serviceMonitor:
  enabled: false # needs the Prometheus Operator
  interval: 30s
  labels: {}

# Further flags of irca gateway, and what they need.
extraArgs: []
extraEnv: [] # such as {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}, for traces
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 250m
    memory: 512Mi
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
