image:
  # Required: no image is published. Build the repository's Dockerfile, and push the result.
  repository: ""
  tag: ""  # the chart's appVersion unless given
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

# Required: the gateway's settings file, as a map, or as text with `--set-file settings=gateway.yaml`.
# Helm sorts a map's keys, so use text where their order counts, as in the tools of a `warm` request.
# Leave out `listen`, `admin` and `admin_token_*`. With `endpoint_picker`, its port gets a Service.
#
# settings:
#   pools:
#     - name: chat
#       kubernetes: {service: vllm}

# More than one needs settings.shared_state to route as well as one does.
replicaCount: 1

# Use "[::]" where pods have IPv6 addresses.
listenHost: 0.0.0.0

# Without a token, the admin port answers only the probes and gets no Service.
adminToken:
  existingSecret: ""
  key: token

# Gateway API implementations speak TLS to an endpoint picker. `endpoint_picker.tls` in the settings overrules this.
pickerTls:
  enabled: true
  existingSecret: ""  # of type kubernetes.io/tls; a self-signed certificate unless given

# The variables that the settings name, from existing Secrets:
#   ENGINE_KEY: {existingSecret: engines, key: api-key}
secretEnv: {}

# Names of existing Secrets. Each is mounted at /etc/warmroute/secrets/NAME.
secretFiles: []

# For applications. The admin and endpoint-picker ports have Services of their own, always inside the cluster.
service:
  type: ClusterIP
  port: 80
  annotations: {}

serviceAccount:
  existing: ""  # the name of one to use in place of the chart's
  annotations: {}

rbac:
  # Lets the gateway list and watch EndpointSlices in the namespaces that its pools name.
  create: true

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator, and adminToken.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
  tlsConfig: {}  # with settings.admin_tls: how Prometheus verifies the gateway

# Scales engines, not the gateway, to warmroute_wanted_replicas. Needs KEDA and serviceMonitor.
engineAutoscaling:
  prometheusUrl: ""
  # chat: {deployment: vllm, minReplicas: 2, maxReplicas: 16}
  pools: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  # Covers the default limits.all_bodies_size and one pool's limits.index_size.
  limits: {memory: 2Gi}

# The working directory, /var/lib/warmroute, is the only place to write. It ends with the pod.
scratchSize: 1Gi

# Set the three ids to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
