{{- $secret := include "warmroute.pickerSecret" . -}}
{{- if and $secret (not .Values.pickerTls.existingSecret) -}}
{{- /* An upgrade keeps the certificate. */ -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data -}}
{{- if not $data -}}
  {{- $host := printf "%s.%s.svc" $secret .Release.Namespace -}}
  {{- $names := list $secret (printf "%s.%s" $secret .Release.Namespace) $host (printf "%s.cluster.local" $host) -}}
  {{- $made := genSelfSignedCert $secret nil $names 3650 -}}
  {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) -}}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warmroute.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
