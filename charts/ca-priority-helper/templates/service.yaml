apiVersion: v1
kind: Service
{{ include "helper.metadata" (dict "root" .) }}
spec:
  selector:
    {{- include "helper.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
