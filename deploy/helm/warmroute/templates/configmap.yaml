{{- include "warmroute.checkSettings" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "warmroute.metadata" . | nindent 2 }}
data:
  {{- dict "gateway.yaml" (include "warmroute.settingsText" .) | toYaml | nindent 2 }}
