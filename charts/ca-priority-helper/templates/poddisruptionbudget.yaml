{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "helper.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  # A pod that is waiting for AWS must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "helper.selector" . | nindent 6 }}
{{- end }}
