{{/* The rules of files/permissions.yaml that this release needs. Takes root, namespaced and, optionally, forMoves. */}}
{{- define "helper.rules" }}
{{- $flags := include "helper.flags" .root | fromJson }}
{{- $noPods := eq (toString (get $flags "watch-pods")) "false" }}
{{- $unused := dict "create-hints" (not (empty .root.Values.hints)) "watch-pods" $noPods "list-volumes" (and $noPods (not .root.Values.returnToSpot.enabled)) }}
{{- /* Without isolation-policy.yaml, the right to patch pods would let the helper run any image in any namespace. */}}
{{- $_ := set $unused "isolate-pods" (not (include "helper.hasAdmissionPolicies" .root)) }}
{{- range .root.Files.Get "files/permissions.yaml" | fromYamlArray }}
{{- if and (eq .namespaced $.namespaced) (eq .forMoves (not (empty $.forMoves))) (not (get $unused .access)) }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ .resource }}]
  {{- with .name | default (get $flags (toString .nameFlag)) }}
  resourceNames: [{{ quote . }}]
  {{- end }}
  {{- /* `doctor`, run in the pod, also gets each of the ConfigMaps. */}}
  verbs: [{{ .nameFlag | empty | ternary .verbs (prepend .verbs "get" | uniq) | join ", " }}]
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $flags := include "helper.flags" . | fromJson }}
{{- $name := include "helper.fullname" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "helper.serviceAccount" .) "namespace" .Release.Namespace) }}
{{- include "helper.role" (dict "root" . "kind" "ClusterRole" "name" (printf "%s-%s" $name .Release.Namespace) "subjects" $subjects "rules" (include "helper.rules" (dict "root" . "namespaced" false))) }}
{{- include "helper.role" (dict "root" . "kind" "Role" "name" $name "namespace" $flags.namespace "subjects" $subjects "rules" (include "helper.rules" (dict "root" . "namespaced" true))) }}
{{- /* A dry run stores no settings, so a command in the pod reads them from the Deployment. */}}
{{- if eq (toString (get $flags "dry-run")) "true" }}
{{- include "helper.role" (dict "root" . "kind" "Role" "name" (printf "%s-dry-run" $name) "subjects" $subjects "rules" "- {apiGroups: [apps], resources: [deployments], verbs: [list]}") }}
{{- end }}
{{- end }}
