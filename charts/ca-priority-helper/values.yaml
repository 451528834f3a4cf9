# The EKS cluster's name. Groups are discovered by the autoscaler's usual two tags for it.
clusterName: ""
# The AWS region. EKS sets it for a pod that has a role by IRSA or Pod Identity.
region: ""

image:
  # No image is published: build and push one, as docs/install.md shows.
  repository: ca-priority-helper
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:0123…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any flag of the controller, by its own name (docs/flags.md). For example:
#   preset: classic
#   failure-hold: 15m
#   watch-pods: false                            # also takes away the permission to read pods
#   namespace: autoscaler                        # if the autoscaler is not in the release's namespace
#   auto-discover-asg-by-tags: ["asg:team=data"] # in place of the two tags for clusterName
flags: {}

# Hints (docs/hints.md), kept in a ConfigMap of the release's own name. While this is empty, the
# controller creates cluster-autoscaler-priority-hints for you to edit. For example:
#   tiers: |
#     50: ['.*spot.*']
#     10: ['.*']
#   rules:
#     - match: {nodegroup: batch}
#       bonus: 200
hints: {}

# Lets the helper move nodes by evicting their pods (docs/moves.md). Only with this on does the account get the permissions for it.
# A returnToSpot rule in the hints then moves on-demand nodes back to spot, and a drain rule empties a group.
# Consolidation takes flags.consolidate and a consolidate rule.
returnToSpot:
  enabled: false
  # For placeholder pods alone. NAME-placeholders, after the release, if empty.
  namespace: ""
  # Set this to false if you make it yourself, with the restricted Pod Security level.
  createNamespace: true
  image: registry.k8s.io/pause:3.10
  # Also moves the only replica of a Deployment, so that two of its pods run for a few minutes. It needs Kubernetes 1.30 or later.
  restartSingleReplicas: false

# The text of a CSV file of on-demand prices, where there is no Pricing API. Use --set-file.
onDemandPrices: ""

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn.
  annotations: {}

podIdentity:
  # The association is made in EKS, not in the cluster. With this on, the install notes print its
  # command, and an IRSA annotation is refused because it would win.
  enabled: false
  roleArn: ""

proxy:
  # Used for AWS and the advisor feed, never for Kubernetes or for the pod's own credentials agent.
  httpsProxy: ""
  noProxy: []

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

rbac:
  create: true

report:
  # A read-only role for `ca-priority-helper report`. The controller's account never gets it.
  rbac:
    create: false
    # Who gets it, such as {kind: Group, name: finops}.
    subjects: []

replicaCount: 2
podDisruptionBudget:
  enabled: true

# Sized for 5,000 nodes and 500 groups (docs/performance.md).
resources:
  requests:
    cpu: 25m
    memory: 64Mi
  limits:
    cpu: "1"
    memory: 128Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# If empty: prefer nodes that are not spot, and different nodes.
affinity: {}
# If empty: prefer different zones.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
# Added to every object and to the pods, but not to selectors.
commonLabels: {}

nameOverride: ""
fullnameOverride: ""

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
