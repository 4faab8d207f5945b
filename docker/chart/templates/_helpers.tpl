{{/* The name of all objects. A StatefulSet's and a CronJob's may have 52 characters, and suffixes are added. */}}
{{- define "wheelyard.name" -}}
{{- if contains "wheelyard" .Release.Name }}{{ .Release.Name | trunc 44 | trimSuffix "-" }}
{{- else }}{{ printf "%s-wheelyard" .Release.Name | trunc 44 | trimSuffix "-" }}{{ end }}
{{- end }}

{{- define "wheelyard.labels" -}}
app.kubernetes.io/name: wheelyard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The servers' pods, and not those of the jobs. */}}
{{- define "wheelyard.servers" -}}
{{ include "wheelyard.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* What all pods have. */}}
{{- define "wheelyard.pod" -}}
# Kubernetes would otherwise set variables that begin with WHEELYARD_.
enableServiceLinks: false
automountServiceAccountToken: false
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* What all containers have. */}}
{{- define "wheelyard.container" -}}
name: wheelyard
image: "{{ required "Set image.repository to where you have pushed the image." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "wheelyard.secretName" -}}
{{ required "Set secretName to a Secret with the key WHEELYARD_ADMIN_TOKEN." .Values.secretName | quote }}
{{- end }}

{{/* One variable that must be in the Secret. Takes the root and the key. */}}
{{- define "wheelyard.needed" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ include "wheelyard.secretName" (index . 0) }}
      key: {{ index . 1 }}
{{- end }}

{{/* The variables of the server and of its backup. */}}
{{- define "wheelyard.variables" -}}
envFrom:
  - secretRef:
      name: {{ include "wheelyard.secretName" . }}
env:
  {{- include "wheelyard.needed" (list . "WHEELYARD_ADMIN_TOKEN") | nindent 2 }}
  {{- $variables := dict "WHEELYARD_DATA" "/data" "WHEELYARD_LISTEN" "0.0.0.0:8080" "WHEELYARD_LOG_FORMAT" "json" }}
  {{- $_ := set $variables "WHEELYARD_PUBLIC_URL" .Values.publicUrl }}
  {{- if .Values.storage }}
  {{- include "wheelyard.needed" (list . "WHEELYARD_DATABASE") | nindent 2 }}
  {{- $_ := set $variables "WHEELYARD_STORAGE" .Values.storage }}
  {{- $_ := set $variables "AWS_ENDPOINT_URL" .Values.s3.endpoint }}
  {{- $_ := set $variables "AWS_REGION" .Values.s3.region }}
  {{- end }}
  {{- range $flag, $value := .Values.settings }}
  {{- $text := $value }}
  {{- if kindIs "slice" $value }}{{ $text = join "," $value }}{{ else if not (kindIs "string" $value) }}{{ $text = toJson $value }}{{ end }}
  {{- $_ := set $variables (printf "WHEELYARD_%s" ($flag | upper | replace "-" "_")) $text }}
  {{- end }}
  {{- range $name, $value := $variables }}
  {{- if $value }}
  - name: {{ $name }}
    value: {{ $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
