{{- $pools := dict }}
{{- range (include "warmroute.settings" . | fromJson).pools }}
  {{- $_ := set $pools (toString .name) . }}
{{- end }}
{{- range $pool, $target := .Values.engineAutoscaling.pools }}
{{- if not (hasKey $pools $pool) }}
  {{- fail (printf "engineAutoscaling.pools.%s is no pool of the settings, which have: %s" $pool (keys $pools | sortAlpha | join ", ")) }}
{{- end }}
{{- if not $.Values.serviceMonitor.enabled }}
  {{- fail "engineAutoscaling needs serviceMonitor.enabled, whose labels its query selects" }}
{{- end }}
{{- $least := $target.minReplicas | default 1 | int }}
{{- if gt $least (int $target.maxReplicas) }}
  {{- fail (printf "engineAutoscaling.pools.%s: minReplicas must not be above maxReplicas" $pool) }}
{{- end }}
{{- $watched := get $pools $pool | dig "kubernetes" "namespace" "" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ quote $target.deployment }}
  namespace: {{ coalesce $target.namespace $watched $.Release.Namespace | quote }}
  labels:
    {{- include "warmroute.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ quote $target.deployment }}}
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ int $target.maxReplicas }}
  triggers:
    # An average of 1 for each engine makes the gauge the number of engines.
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "engineAutoscaling.prometheusUrl is required: give the URL of the Prometheus that scrapes the gateway" $.Values.engineAutoscaling.prometheusUrl | quote }}
        # Each gateway reports on the whole pool.
        query: {{ printf `max(warmroute_wanted_replicas{namespace=%q, service="%s-admin", pool=%q})` $.Release.Namespace (include "warmroute.name" $) $pool | quote }}
        threshold: "1"
        # A missing gauge must not read as no demand.
        ignoreNullValues: "false"
{{- end }}
