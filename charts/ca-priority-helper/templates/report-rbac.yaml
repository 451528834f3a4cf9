{{- define "helper.reportClusterRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods, persistentvolumes, namespaces, services, resourcequotas, limitranges, replicationcontrollers]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [list]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [metrics.k8s.io]
  resources: [nodes, pods]
  verbs: [list]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
- apiGroups: [autoscaling.k8s.io]
  resources: [verticalpodautoscalers]
  verbs: [list]
{{- end }}

{{- define "helper.reportNamespaceRules" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ list (get . "output-configmap") (get . "hints-configmap") (get . "status-configmap") (get . "journal-configmap") | toJson }}
  verbs: [get, list, watch]
{{- end }}

{{- if .Values.report.rbac.create }}
{{- $flags := include "helper.flags" . | fromJson }}
{{- $name := printf "%s-report" (include "helper.fullname" .) }}
{{- $subjects := .Values.report.rbac.subjects }}
{{- include "helper.role" (dict "root" . "kind" "ClusterRole" "name" (printf "%s-%s" $name .Release.Namespace) "subjects" $subjects "rules" (include "helper.reportClusterRules" .)) }}
{{- include "helper.role" (dict "root" . "kind" "Role" "name" $name "namespace" $flags.namespace "subjects" $subjects "rules" (include "helper.reportNamespaceRules" $flags)) }}
{{- end }}
