{{- if .Values.ingress.enabled }}
{{- $url := urlParse (required "An ingress needs publicUrl, such as https://wheels.example.org." .Values.publicUrl) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "wheelyard.name" . }}
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - hosts: [{{ $url.hostname | quote }}]
      secretName: {{ . | quote }}
  {{- end }}
  rules:
    - host: {{ $url.hostname | quote }}
      http:
        paths:
          - path: {{ $url.path | default "/" | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "wheelyard.name" . }}
                port:
                  name: http
{{- end }}
