{{- /*
`helm uninstall` takes the permissions away before the leader hears of it, so this Job has its moves undone first.
Only a real cluster has kinds among its APIVersions. The output of `helm template` must lack the Job, or it would run when that is applied.
*/}}
{{- $flags := include "helper.flags" . | fromJson }}
{{- if and (include "helper.grantsMoves" .) (.Capabilities.APIVersions.Has "batch/v1/Job") (ne (toString (get $flags "dry-run")) "true") }}
apiVersion: batch/v1
kind: Job
{{ include "helper.metadata" (dict "root" . "name" (printf "%s-stop-moves" (include "helper.fullname" . | trunc 52 | trimSuffix "-"))) }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      {{- /* Without the name label, the controller's Service and disruption budget do not select this pod. */}}
      labels:
        {{- omit (include "helper.labels" (dict "root" . "labels" .Values.podLabels) | fromYaml) "app.kubernetes.io/name" | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "helper.serviceAccount" . | quote }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        {{- dict "nodeAffinity" . | toYaml | nindent 8 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: stop-moves
          image: {{ include "helper.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - stop-moves
            - {{ printf "--namespace=%v" $flags.namespace | quote }}
            - {{ printf "--output-configmap=%v" (get $flags "output-configmap") | quote }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
{{- end }}
