# Every key of the Rust charts' values.yaml, with its default, apart from the image's name.
image: {repository: images.example.com/robotlb, pullPolicy: IfNotPresent, tag: ""}
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
replicaCount: 1
strategy: {}
envs: {ROBOTLB_LOG_LEVEL: INFO, ROBOTLB_RESYNC_INTERVAL: "300"}
existingSecrets: []
serviceAccount:
  create: true
  automount: true
  annotations: {}
  name: ""
  # Upstream's, which cover no Lease.
  permissions:
    - {apiGroups: [""], resources: [services, services/status], verbs: [get, list, patch, update, watch]}
    - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
podAnnotations: {}
podLabels: {}
podSecurityContext: {}
securityContext: {}
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
metrics:
  enabled: true
  service: {enabled: true, annotations: {}}
  serviceMonitor:
    {enabled: false, labels: {}, annotations: {}, interval: 30s, scrapeTimeout: 10s, relabelings: [], metricRelabelings: []}
  prometheusRules: {enabled: false, labels: {}, annotations: {}}
  grafanaDashboard: {enabled: false, labels: {}, annotations: {}}
tracing: {enabled: false, otlp: {endpoint: "", protocol: grpc}, samplingRatio: 1.0, serviceName: ""}
