{{- $flags := include "helper.flags" . | fromJson -}}
apiVersion: apps/v1
kind: Deployment
{{ include "helper.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if eq (toString (get $flags "leader-elect")) "false" }}
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "helper.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "helper.labels" (dict "root" . "labels" .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "helper.serviceAccount" . | quote }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
                  - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
                  - {key: node-lifecycle, operator: NotIn, values: [spot]}
                  - {key: kubernetes.io/tenant, operator: NotIn, values: [spot]}
                  - {key: lifecycle, operator: NotIn, values: [Ec2Spot]}
                  - {key: node-role.kubernetes.io/spot-worker, operator: NotIn, values: ["true"]}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "helper.selector" . | nindent 20 }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "helper.selector" . | nindent 14 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: ca-priority-helper
          image: {{ include "helper.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- range $name, $values := $flags }}
            {{- range kindIs "slice" $values | ternary $values (list $values) }}
            {{- /* Numbers arrive as floats, which would print as 1e+06. */}}
            - {{ printf "--%s=%v" $name (kindIs "float64" . | ternary (int64 .) .) | quote }}
            {{- end }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- with .Values.region }}
            - name: AWS_REGION
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.proxy.httpsProxy }}
            - name: HTTPS_PROXY
              value: {{ quote . }}
            - name: NO_PROXY
              value: {{ concat (list "localhost" "127.0.0.1" "169.254.0.0/16" "fd00:ec2::/32") $.Values.proxy.noProxy | join "," | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: http
              containerPort: {{ splitList ":" $flags.listen | last }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- $mounts := .Values.extraVolumeMounts }}
          {{- $volumes := .Values.extraVolumes }}
          {{- if .Values.onDemandPrices }}
          {{- $mounts = append $mounts (dict "name" "prices" "mountPath" "/etc/ca-priority-helper" "readOnly" true) }}
          {{- $volumes = append $volumes (dict "name" "prices" "configMap" (dict "name" (printf "%s-prices" (include "helper.fullname" .)))) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
