{{- if .Values.setup }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "wheelyard.name" . }}-setup
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
data:
  setup.toml: {{ toJson .Values.setup }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "wheelyard.name" . }}-apply
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  # The server may still be starting.
  backoffLimit: 6
  template:
    spec:
      {{- include "wheelyard.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "wheelyard.container" . | nindent 10 }}
          args: [apply, /setup/setup.toml]
          env:
            - name: WHEELYARD_URL
              value: http://{{ include "wheelyard.name" . }}:{{ .Values.service.port }}
            - name: WHEELYARD_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "wheelyard.secretName" . }}
                  key: WHEELYARD_ADMIN_TOKEN
          volumeMounts:
            - { name: setup, mountPath: /setup }
      volumes:
        - name: setup
          configMap:
            name: {{ include "wheelyard.name" . }}-setup
{{- end }}
