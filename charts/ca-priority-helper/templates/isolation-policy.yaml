{{- if and (.Values.returnToSpot).enabled (.Values.returnToSpot).restartSingleReplicas }}
{{- if not (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
  {{- fail "returnToSpot.restartSingleReplicas needs a ValidatingAdmissionPolicy (Kubernetes 1.30 or later), without which the helper could change any Deployment; with helm template, add --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- end }}
{{- $name := printf "%s-%s-restart" (include "helper.fullname" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}
  matchConditions:
    - name: is-the-helper
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace (include "helper.serviceAccount" .) | quote }}
  validations:
    {{- /* Each part is compared key by key, so that a field which a later Kubernetes adds is covered too. */}}
    {{- range list
      (list "metadata" "['managedFields', 'generation', 'resourceVersion']")
      (list "spec" "['template']")
      (list "spec.template" "['metadata']")
      (list "spec.template.metadata" "['annotations']")
      (list "spec.template.metadata.?annotations.orValue({})" "['kubectl.kubernetes.io/restartedAt']") }}
    - message: ca-priority-helper may change only the annotation restartedAt of a Deployment's pods
      expression: >-
        [[dyn(object.{{ first . }}), dyn(oldObject.{{ first . }})]].all(both, both.all(one, one.all(key,
        key in {{ last . }} || both[0][?key] == both[1][?key])))
    {{- end }}
    - message: ca-priority-helper may restart only a Deployment of one replica
      expression: oldObject.spec.replicas == 1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
