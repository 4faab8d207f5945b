{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "wheelyard.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "wheelyard.name" . }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      {{- include "wheelyard.labels" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      authorization:
        credentials:
          name: {{ required "Set monitoring.tokenSecretName to a Secret with the key token." .Values.monitoring.tokenSecretName | quote }}
          key: token
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "wheelyard.name" . }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
