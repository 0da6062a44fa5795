apiVersion: v1
kind: Service
metadata:
  {{- include "warmroute.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "warmroute.selector" . | nindent 4 }}
  ports:
    - name: {{ (include "warmroute.settings" . | fromJson).tls | empty | ternary "http" "https" }}
      port: {{ .Values.service.port }}
      targetPort: http
{{- if .Values.adminToken.existingSecret }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warmroute.name" . }}-admin
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warmroute.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  # Status and metrics belong to one gateway, and matter most while it is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "warmroute.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8081, targetPort: admin}
{{- end }}
{{- with include "warmroute.pickerPort" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warmroute.name" $ }}-picker
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "warmroute.labels" $ | nindent 4 }}
    app.kubernetes.io/component: picker
spec:
  # Behind one address, all of an Envoy's calls would share a connection and reach one pod.
  clusterIP: None
  selector:
    {{- include "warmroute.selector" $ | nindent 4 }}
  ports:
    {{- $tls := or $.Values.pickerTls.enabled (include "warmroute.settings" $ | fromJson).endpoint_picker.tls }}
    - {name: grpc, port: {{ . }}, targetPort: picker, appProtocol: {{ empty $tls | ternary "kubernetes.io/h2c" "http2" }}}
{{- end }}
