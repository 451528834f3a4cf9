{{- /* The published ranking is not here on purpose: Helm must never own it, or uninstalling would remove it. */}}
{{- with .Values.hints }}
---
apiVersion: v1
kind: ConfigMap
{{ include "helper.metadata" (dict "root" $ "namespace" (include "helper.flags" $ | fromJson).namespace) }}
data:
  {{- range $key, $value := . }}
  {{- dict $key (kindIs "string" $value | ternary $value (toYaml $value)) | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
{{- with .Values.onDemandPrices }}
---
apiVersion: v1
kind: ConfigMap
{{ include "helper.metadata" (dict "root" $ "name" (printf "%s-prices" (include "helper.fullname" $))) }}
binaryData:
  on-demand-prices.csv: {{ b64enc . }}
{{- end }}
