{{- if and (gt (int .Values.replicas) 1) (not .Values.storage) }}
{{- fail "Replicas share PostgreSQL and a bucket. Set storage to s3://BUCKET/PREFIX, or replicas to 1." }}
{{- end }}
{{- if and .Values.storage (not (hasPrefix "s3://" .Values.storage)) }}
{{- fail "Set storage to s3://BUCKET/PREFIX, or leave it empty." }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "wheelyard.name" . }}
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "wheelyard.name" . }}
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "wheelyard.servers" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "wheelyard.servers" . | nindent 8 }}
    spec:
      {{- include "wheelyard.pod" . | nindent 6 }}
      # The sleep below, and then the default shutdown-timeout.
      terminationGracePeriodSeconds: 80
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "wheelyard.servers" . | nindent 14 }}
      containers:
        - {{- include "wheelyard.container" . | nindent 10 }}
          args: [serve]
          {{- include "wheelyard.variables" . | nindent 10 }}
          ports:
            - name: http
              containerPort: 8080
          # The first start after an upgrade migrates the data, and may take minutes.
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: { path: /ready/reads, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 10
            failureThreshold: 12
          # New connections come until every node has heard that this pod is stopping.
          lifecycle:
            preStop:
              sleep: { seconds: 10 }
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.volume.size }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "wheelyard.name" . }}
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "wheelyard.servers" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
{{- /* For one pod, a budget would keep its node from ever being drained. */}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "wheelyard.name" . }}
  labels:
    {{- include "wheelyard.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "wheelyard.servers" . | nindent 6 }}
{{- end }}
