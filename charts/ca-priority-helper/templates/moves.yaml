{{- $flags := include "helper.flags" . | fromJson }}
{{- $name := printf "%s-%s-return" (include "helper.fullname" .) .Release.Namespace }}
{{- if include "helper.grantsMoves" . }}
{{- $namespace := include "helper.placeholderNamespace" . }}
{{- if or (hasPrefix "kube-" $namespace) (has $namespace (list "default" .Release.Namespace $flags.namespace)) }}
  {{- fail "placeholders need a namespace of their own: whoever may create pods in a namespace can use its Secrets and accounts" }}
{{- end }}
{{- $account := include "helper.serviceAccount" . }}
{{- if .Values.returnToSpot.createNamespace }}
---
apiVersion: v1
kind: Namespace
{{ include "helper.metadata" (dict "root" . "name" $namespace "clusterWide" true "labels" (dict "pod-security.kubernetes.io/enforce" "restricted")) }}
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "helper.metadata" (dict "root" . "name" (printf "%s-%s-placeholder" (include "helper.fullname" .) .Release.Namespace) "clusterWide" true) }}
description: Placeholders never displace a pod. This is the lowest priority for which the autoscaler still adds a node.
value: -10
preemptionPolicy: Never
{{- if .Values.rbac.create }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) }}
{{- include "helper.role" (dict "root" . "kind" "ClusterRole" "name" $name "subjects" $subjects "rules" (include "helper.rules" (dict "root" . "namespaced" false "forMoves" true))) }}
{{- include "helper.role" (dict "root" . "kind" "Role" "name" $name "namespace" $namespace "subjects" $subjects "rules" (include "helper.rules" (dict "root" . "namespaced" true "forMoves" true))) }}
{{- end }}
{{- if include "helper.hasAdmissionPolicies" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-the-helper
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $account | quote }}
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: disabled, expression: "'cluster-autoscaler.kubernetes.io/scale-down-disabled'"}
    - {name: paused, expression: "'ca-priority-helper/scale-down-paused'"}
  validations:
    - message: ca-priority-helper may change only a node's cordon and its own annotations
      expression: >-
        {{- range list "metadata.?labels" "metadata.?ownerReferences" "metadata.?finalizers" "spec.?taints" "spec.?providerID" "spec.?podCIDR" "spec.?podCIDRs" "spec.?configSource" }}
        object.{{ . }} == oldObject.{{ . }} &&
        {{- end }}
        [variables.before, variables.after].all(annotations, annotations.all(key,
        key.startsWith('ca-priority-helper/') || key == variables.disabled || variables.before[?key] == variables.after[?key]))
    - message: ca-priority-helper may only remove a scale-down-disabled annotation that 0.2.0 set
      expression: >-
        (variables.paused in variables.before || !(variables.paused in variables.after)) &&
        (variables.before[?variables.disabled] == variables.after[?variables.disabled] ||
        (variables.paused in variables.before && !(variables.disabled in variables.after)))
    - message: ca-priority-helper may cordon or uncordon only a node that it is moving
      expression: >-
        object.spec.?unschedulable.orValue(false) == oldObject.spec.?unschedulable.orValue(false) ||
        'ca-priority-helper/return' in variables.before
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
