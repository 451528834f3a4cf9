{{- if and (.Values.returnToSpot).enabled (.Values.returnToSpot).restartSingleReplicas (not (include "helper.hasAdmissionPolicies" .)) }}
  {{- fail "returnToSpot.restartSingleReplicas needs a ValidatingAdmissionPolicy (Kubernetes 1.30 or later), without which the helper could change any pod; with helm template, add --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- end }}
{{- if and (include "helper.grantsMoves" .) (include "helper.hasAdmissionPolicies" .) }}
{{- $name := printf "%s-%s-pods" (include "helper.fullname" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-the-helper
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace (include "helper.serviceAccount" .) | quote }}
  variables:
    - {name: hash, expression: "object.metadata.?labels[?'pod-template-hash']"}
    - {name: oldHash, expression: "oldObject.metadata.?labels[?'pod-template-hash']"}
    - {name: owners, expression: "object.metadata.?ownerReferences.orValue([])"}
    - {name: oldOwners, expression: "oldObject.metadata.?ownerReferences.orValue([])"}
    - {name: cost, expression: "object.metadata.?annotations[?'controller.kubernetes.io/pod-deletion-cost']"}
    - {name: oldCost, expression: "oldObject.metadata.?annotations[?'controller.kubernetes.io/pod-deletion-cost']"}
    - {name: isolated, expression: "'ca-priority-helper/isolated'"}
  validations:
    - message: ca-priority-helper may change only the pods of a ReplicaSet
      expression: variables.oldOwners.exists(owner, owner.kind == 'ReplicaSet')
    - message: ca-priority-helper may not change a pod's spec
      expression: object.spec == oldObject.spec
    {{- /* Each part is compared key by key, so that a field which a later Kubernetes adds is covered too. */}}
    {{- range list
      (list "metadata" "['managedFields', 'labels', 'annotations', 'ownerReferences']")
      (list "metadata.?labels.orValue({})" "['pod-template-hash']")
      (list "metadata.?annotations.orValue({})" "[variables.isolated, 'controller.kubernetes.io/pod-deletion-cost']") }}
    - message: ca-priority-helper may change only a pod's label pod-template-hash, its own annotation and the deletion cost
      expression: >-
        [[dyn(object.{{ first . }}), dyn(oldObject.{{ first . }})]].all(both, both.all(one, one.all(key,
        key in {{ last . }} || both[0][?key] == both[1][?key])))
    {{- end }}
    - message: ca-priority-helper must mark a pod that it takes out of its ReplicaSet, and may put it back only into that one
      expression: >-
        variables.hash.hasValue() ?
        variables.hash == variables.oldHash || (!variables.oldHash.hasValue() && variables.oldOwners.exists(owner,
        owner.kind == 'ReplicaSet' && owner.name.endsWith('-' + variables.hash.value()))) :
        variables.isolated in object.metadata.?annotations.orValue({}) &&
        !variables.owners.exists(owner, owner.?controller.orValue(false))
    - message: ca-priority-helper may set only the lowest deletion cost
      expression: variables.cost == variables.oldCost || variables.cost.orValue('') == '-2147483648'
    - message: ca-priority-helper may change only whether a pod's ReplicaSet is its controller
      expression: >-
        size(variables.owners) == size(variables.oldOwners) && variables.oldOwners.all(old, variables.owners.exists(new,
        new == old || (old.kind == 'ReplicaSet' && new.?controller.orValue(false) == variables.hash.hasValue() &&
        [[dyn(new), dyn(old)]].all(both, both.all(one, one.all(key, key == 'controller' || both[0][?key] == both[1][?key]))))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "helper.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
