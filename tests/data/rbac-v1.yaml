# The roles of the first release, which every later binary must work with. Never change them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ca-priority-helper-kube-system"
  labels:
    app.kubernetes.io/name: "ca-priority-helper"
    app.kubernetes.io/instance: "ca-priority-helper"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ca-priority-helper"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "ca-priority-helper"
    app.kubernetes.io/instance: "ca-priority-helper"
    app.kubernetes.io/version: "0.1.0"
rules:
  # Objects are created by server-side apply, which is what lets `create` be limited by name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-priority-expander","cluster-autoscaler-priority-hints"]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-status"]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler-priority-helper-leader-lease]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
