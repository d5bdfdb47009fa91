# The bank's server, and one workload of each other kind.
apiVersion: v1
kind: ServiceAccount
metadata:
    name: bank   # spaced as its author likes
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bank
spec:
  replicas: 2 # one for each zone
  selector:
    matchLabels: &labels
      app: bank
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: bank
      # The server listens on loopback.
      containers:
      - name: server
        image: bank:1
        env:
        - name: GREETING
          value: >
            folded
            text
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
--- # the agent
apiVersion: batch/v1
kind: CronJob
metadata: {name: agent}
spec:
  schedule: "*/5 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: agent
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          initContainers:
          - &step
            name: prepare
            image: agent:1
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          containers:
          - <<: *step
            name: agent
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes:
      containers:
      - {name: server, image: "ledger:1", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
  volumeClaimTemplates:
  - metadata: {name: irca-data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: probe}
spec:
  selector: {matchLabels: {app: probe}}
  template:
    metadata: {labels: {app: probe}}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      serviceAccountName: agent
      initContainers: []
      containers:
      - {name: server, image: "probe:1", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: import}
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - {name: import, image: "import:1", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
---
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell"}, "spec": {
  "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
  "containers": [{"name": "shell", "image": "shell:1", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}
