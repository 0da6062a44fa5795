{{/* Leaves room for the longest suffix within a Service's 63 characters. */}}
{{- define "warmroute.name" -}}
{{- $name := contains "warmroute" .Release.Name | ternary .Release.Name (printf "%s-warmroute" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "warmroute.serviceAccount" -}}
{{- .Values.serviceAccount.existing | default (include "warmroute.name" .) -}}
{{- end -}}

{{- define "warmroute.selector" -}}
app.kubernetes.io/name: warmroute
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "warmroute.labels" -}}
{{ include "warmroute.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "warmroute.metadata" -}}
name: {{ include "warmroute.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "warmroute.labels" . | nindent 2 }}
{{- end -}}
