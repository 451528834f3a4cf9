{{- define "helper.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "helper.fullname" -}}
{{- $name := include "helper.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "helper.selector" -}}
app.kubernetes.io/name: {{ include "helper.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes root and, optionally, labels. Those win over commonLabels, and the selector's over both. */}}
{{- define "helper.labels" -}}
{{- $version := dict "app.kubernetes.io/version" .root.Chart.AppVersion -}}
{{- mergeOverwrite $version (.root.Values.commonLabels | default dict) (.labels | default dict) (include "helper.selector" .root | fromYaml) | toYaml -}}
{{- end -}}

{{/* An object's metadata. Takes root and, optionally, name, namespace and labels. */}}
{{- define "helper.metadata" -}}
metadata:
  name: {{ .name | default (include "helper.fullname" .root) | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "helper.labels" . | nindent 4 }}
{{- end -}}

{{- define "helper.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "helper.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "helper.fullname" .) -}}
{{- end -}}

{{- define "helper.placeholderNamespace" -}}
{{- $own := printf "%s-placeholders" (include "helper.fullname" . | trunc 50) -}}
{{- get .Values.flags "placeholder-namespace" | default (.Values.returnToSpot).namespace | default $own -}}
{{- end -}}

{{/* Empty where the cluster has none, and for `helm template` without --api-versions. */}}
{{- define "helper.hasAdmissionPolicies" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}true{{ end -}}
{{- end -}}

{{/* Empty unless moves are on. Turned off in the middle of a move, the permissions stay for one more upgrade, so that it can be undone. */}}
{{- define "helper.grantsMoves" -}}
{{- $role := printf "%s-%s-return" (include "helper.fullname" .) .Release.Namespace -}}
{{- if (.Values.returnToSpot).enabled -}}
  true
{{- else if and .Values.rbac.create .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $role) -}}
  {{- range (lookup "v1" "Node" "" "").items -}}
    {{- if pick (.metadata.annotations | default dict) "ca-priority-helper/return" "ca-priority-helper/scale-down-paused" }}true{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Every flag that the controller gets, as JSON: the chart's own, with the user's on top. */}}
{{- define "helper.flags" -}}
{{- $flags := dict
  "namespace" .Release.Namespace
  "listen" ":8080"
  "output-configmap" "cluster-autoscaler-priority-expander"
  "hints-configmap" "cluster-autoscaler-priority-hints"
  "journal-configmap" "cluster-autoscaler-priority-journal"
  "status-configmap" "cluster-autoscaler-status" -}}
{{- with .Values.clusterName -}}
  {{- $_ := set $flags "auto-discover-asg-by-tags" (printf "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/%v" .) -}}
{{- end -}}
{{- if .Values.onDemandPrices -}}
  {{- $_ := set $flags "on-demand-prices" "/etc/ca-priority-helper/on-demand-prices.csv" -}}
{{- end -}}
{{- if .Values.hints -}}
  {{- if hasKey .Values.flags "hints-configmap" -}}
    {{- fail "set either hints or flags.hints-configmap, not both" -}}
  {{- end -}}
  {{- $_ := set $flags "hints-configmap" (include "helper.fullname" .) -}}
{{- end -}}
{{- if (.Values.returnToSpot).enabled -}}
  {{- $_ := set $flags "return-to-spot" true -}}
  {{- $_ := set $flags "placeholder-namespace" (include "helper.placeholderNamespace" .) -}}
  {{- $_ := set $flags "placeholder-priority-class" (printf "%s-%s-placeholder" (include "helper.fullname" .) .Release.Namespace) -}}
  {{- with .Values.returnToSpot.image }}{{ $_ := set $flags "placeholder-image" . }}{{ end -}}
  {{- if .Values.returnToSpot.restartSingleReplicas }}{{ $_ := set $flags "restart-single-replicas" true }}{{ end -}}
{{- end -}}
{{- $grantedBy := dict "return-to-spot" "enabled" "consolidate" "enabled" "restart-single-replicas" "restartSingleReplicas" -}}
{{- range $flag, $value := $grantedBy -}}
  {{- if and $.Values.rbac.create (eq (toString (get $.Values.flags $flag)) "true") (not (get ($.Values.returnToSpot | default dict) $value)) -}}
    {{- fail (printf "flags.%s would have no permissions; set returnToSpot.%s=true" $flag $value) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := .Values.flags -}}
  {{- $_ := set $flags $name $value -}}
{{- end -}}
{{- if not (get $flags "auto-discover-asg-by-tags") -}}
  {{- fail "set clusterName to the EKS cluster's name, such as --set clusterName=prod" -}}
{{- end -}}
{{- if and (eq (toString (get $flags "leader-elect")) "false") (gt (int .Values.replicaCount) 1) -}}
  {{- fail "without leader election the replicas would all write; set replicaCount=1" -}}
{{- end -}}
{{- if and .Values.podIdentity.enabled (hasKey .Values.serviceAccount.annotations "eks.amazonaws.com/role-arn") -}}
  {{- fail "IRSA would win over Pod Identity; remove the eks.amazonaws.com/role-arn annotation" -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/* A role and its binding. Takes root, kind, name, namespace, rules and subjects. */}}
{{- define "helper.role" -}}
{{- $metadata := include "helper.metadata" (dict "root" .root "name" .name "namespace" .namespace "clusterWide" (eq .kind "ClusterRole")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{ $metadata }}
rules:
  {{- .rules | trim | nindent 2 }}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
{{- end -}}
