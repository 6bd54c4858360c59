# docs/install.md describes each value.

image:
  # No image is published: name the one that you pushed.
  repository: robotlb
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret of yours, mounted as a file, so that a new token needs no restart.
hcloudToken:
  secretName: ""
  key: token

# Settings, such as ROBOTLB_DEFAULT_NETWORK: my-network. `robotlb --help` lists them.
envs: {}
# Secrets whose keys all become variables.
existingSecrets: []

nameOverride: ""
fullnameOverride: ""
replicaCount: 1
# Empty means a rolling update that keeps the old pod until the new one is ready.
strategy: {}

serviceAccount:
  create: true
  name: ""
  automount: true
  annotations: {}
  # ClusterRole rules on top of those that the operator needs.
  permissions: []

# The pod uses about 100 MiB with 100 Services, and 170 MiB with 1,000.
resources:
  requests:
    cpu: 20m
    memory: 128Mi
  limits:
    memory: 384Mi

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
nodeSelector: {}
affinity: {}
tolerations: []
topologySpreadConstraints: []

metrics:
  # False turns off all four parts below. The pod serves /metrics either way.
  enabled: true
  service:
    enabled: true
    labels: {}
    annotations: {}
  serviceMonitor:
    enabled: false
    labels: {}
    annotations: {}
    interval: 30s
    scrapeTimeout: 10s
    relabelings: []
    metricRelabelings: []
  prometheusRules:
    enabled: false
    labels: {}
    annotations: {}
  grafanaDashboard:
    enabled: false
    labels: {}
    annotations: {}

# Accepted for values written for the Rust chart. Traces are not exported.
tracing:
  enabled: false
