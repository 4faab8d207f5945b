{{- if .Values.backup.claimName }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "wheelyard.name" . }}-backup
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          {{- include "wheelyard.pod" . | nindent 10 }}
          restartPolicy: Never
          {{- if not .Values.storage }}
          # It opens the server's volume, which only pods on the same node can.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      {{- include "wheelyard.servers" . | nindent 22 }}
          {{- end }}
          containers:
            - {{- include "wheelyard.container" . | nindent 14 }}
              args: [backup, /backup/wheelyard]
              {{- include "wheelyard.variables" . | nindent 14 }}
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: backup, mountPath: /backup }
                - { name: tmp, mountPath: /tmp }
                {{- range .Values.extraVolumeMounts }}
                - {{ toJson . }}
                {{- end }}
          volumes:
            - name: data
              {{- if .Values.storage }}
              emptyDir: {}
              {{- else }}
              persistentVolumeClaim:
                claimName: data-{{ include "wheelyard.name" . }}-0
              {{- end }}
            - name: backup
              persistentVolumeClaim:
                claimName: {{ .Values.backup.claimName | quote }}
            - { name: tmp, emptyDir: {} }
            {{- range .Values.extraVolumes }}
            - {{ toJson . }}
            {{- end }}
{{- end }}
