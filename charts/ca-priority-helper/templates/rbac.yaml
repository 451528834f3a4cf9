{{- define "helper.clusterRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
{{- end }}

{{- define "helper.namespaceRules" }}
{{- $flags := include "helper.flags" . | fromJson }}
{{- $written := list (get $flags "output-configmap") }}
{{- $read := list (get $flags "status-configmap") }}
{{- if .Values.hints }}
  {{- $read = append $read (get $flags "hints-configmap") }}
{{- else }}
  {{- $written = append $written (get $flags "hints-configmap") }}
{{- end }}
# Objects are created by server-side apply, which is what lets `create` be limited by name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ toJson $written }}
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ toJson $read }}
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [cluster-autoscaler-priority-helper-leader-lease]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- if .Values.rbac.create }}
{{- $flags := include "helper.flags" . | fromJson }}
{{- $name := include "helper.fullname" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "helper.serviceAccount" .) "namespace" .Release.Namespace) }}
{{- include "helper.role" (dict "root" . "kind" "ClusterRole" "name" (printf "%s-%s" $name .Release.Namespace) "subjects" $subjects "rules" (include "helper.clusterRules" .)) }}
{{- include "helper.role" (dict "root" . "kind" "Role" "name" $name "namespace" $flags.namespace "subjects" $subjects "rules" (include "helper.namespaceRules" .)) }}
{{- end }}
