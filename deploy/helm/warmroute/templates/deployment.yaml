{{- $repository := required "image.repository is required: no image is published, so build one and push it to your registry" .Values.image.repository -}}
{{- $variables := deepCopy .Values.secretEnv -}}
{{- $pickerSecret := include "warmroute.pickerSecret" . -}}
{{- $scheme := include "warmroute.adminScheme" . | upper -}}
{{- if .Values.adminToken.existingSecret -}}
  {{- $_ := set $variables "WARMROUTE_ADMIN_TOKEN" .Values.adminToken -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "warmroute.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "warmroute.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "warmroute.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/restart" (include "warmroute.restartChecksum" .)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "warmroute.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ include "warmroute.watchedNamespaces" . | fromJsonArray | empty | not }}
      # The links of a Service named warmroute would look like the gateway's own variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "warmroute.graceSeconds" . }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: warmroute
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [warmroute]
          args:
            - serve
            - --config=/etc/warmroute/settings/gateway.yaml
            - --listen={{ .Values.listenHost }}:8080
            - --admin={{ .Values.listenHost }}:8081
            {{- if $pickerSecret }}
            - --endpoint-picker-cert-file=/etc/warmroute/picker/tls.crt
            - --endpoint-picker-key-file=/etc/warmroute/picker/tls.key
            {{- end }}
          workingDir: /var/lib/warmroute
          {{- with $variables }}
          env:
            {{- range $name, $source := . }}
            - name: {{ quote $name }}
              valueFrom:
                secretKeyRef: {name: {{ quote $source.existingSecret }}, key: {{ quote $source.key }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            {{- with include "warmroute.pickerPort" . }}
            - {name: picker, containerPort: {{ . }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # The whole folder, since a file mounted by subPath is never updated.
            - {name: settings, mountPath: /etc/warmroute/settings, readOnly: true}
            - {name: scratch, mountPath: /var/lib/warmroute}
            {{- if $pickerSecret }}
            - {name: picker-tls, mountPath: /etc/warmroute/picker, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .Values.secretFiles }}
            - {name: secret-{{ $index }}, mountPath: {{ printf "/etc/warmroute/secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "warmroute.name" . }}}
        - name: scratch
          emptyDir: {sizeLimit: {{ quote .Values.scratchSize }}}
        {{- with $pickerSecret }}
        - name: picker-tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range $index, $secret := .Values.secretFiles }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "warmroute.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
