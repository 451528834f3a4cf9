# Made by `make generated` with: helm template ca-priority-helper charts/ca-priority-helper -n kube-system --set clusterName=my-cluster
---
# Source: ca-priority-helper/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  # A pod that is waiting for AWS must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "ca-priority-helper"
      app.kubernetes.io/instance: "ca-priority-helper"
---
# Source: ca-priority-helper/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
---
# Source: ca-priority-helper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ca-priority-helper-kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
---
# Source: ca-priority-helper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ca-priority-helper-kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ca-priority-helper-kube-system"
subjects:
  - kind: ServiceAccount
    name: ca-priority-helper
    namespace: kube-system
---
# Source: ca-priority-helper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-expander"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-expander"]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-hints"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-hints"]
    verbs: [get, create, patch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    resourceNames: ["cluster-autoscaler-priority-helper-leader-lease"]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-status"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-journal"]
    verbs: [get, create, patch]
---
# Source: ca-priority-helper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ca-priority-helper"
subjects:
  - kind: ServiceAccount
    name: ca-priority-helper
    namespace: kube-system
---
# Source: ca-priority-helper/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    app.kubernetes.io/name: "ca-priority-helper"
    app.kubernetes.io/instance: "ca-priority-helper"
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# Source: ca-priority-helper/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: ca-priority-helper
    app.kubernetes.io/name: ca-priority-helper
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "ca-priority-helper"
      app.kubernetes.io/instance: "ca-priority-helper"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: ca-priority-helper
        app.kubernetes.io/name: ca-priority-helper
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: "ca-priority-helper"
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
                  - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
                  - {key: node-lifecycle, operator: NotIn, values: [spot]}
                  - {key: kubernetes.io/tenant, operator: NotIn, values: [spot]}
                  - {key: lifecycle, operator: NotIn, values: [Ec2Spot]}
                  - {key: node-role.kubernetes.io/spot-worker, operator: NotIn, values: ["true"]}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: "ca-priority-helper"
                    app.kubernetes.io/instance: "ca-priority-helper"
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "ca-priority-helper"
              app.kubernetes.io/instance: "ca-priority-helper"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ca-priority-helper
          image: "ca-priority-helper:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--auto-discover-asg-by-tags=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/my-cluster"
            - "--hints-configmap=cluster-autoscaler-priority-hints"
            - "--journal-configmap=cluster-autoscaler-priority-journal"
            - "--listen=:8080"
            - "--namespace=kube-system"
            - "--output-configmap=cluster-autoscaler-priority-expander"
            - "--status-configmap=cluster-autoscaler-status"
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              cpu: "1"
              memory: 128Mi
            requests:
              cpu: 25m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
