{{/* What the chart reads from the gateway's settings. Checking the rest is left to `warmroute check`. */}}

{{- define "warmroute.settingsText" -}}
{{- if not .Values.settings -}}
  {{- fail "settings is required: give the gateway's settings file, as in --set-file settings=gateway.yaml" -}}
{{- else if kindIs "string" .Values.settings -}}
  {{- .Values.settings -}}
{{- else -}}
  {{- toYaml .Values.settings | printf "%s\n" -}}
{{- end -}}
{{- end -}}

{{/* The settings as JSON. */}}
{{- define "warmroute.settings" -}}
{{- $settings := include "warmroute.settingsText" . | fromYaml -}}
{{- with $settings.Error -}}
  {{- fail (printf "settings is not a YAML map (%s); to give a file, use --set-file" .) -}}
{{- end -}}
{{- if not (and (kindIs "slice" $settings.pools) $settings.pools) -}}
  {{- fail "settings.pools must be a list of at least one pool" -}}
{{- end -}}
{{- range $settings.pools -}}
  {{- if not (and (kindIs "map" .) .name) -}}
    {{- fail "each of settings.pools must be a map with a name" -}}
  {{- end -}}
  {{- if and (hasKey . "kubernetes") (not (kindIs "map" .kubernetes)) -}}
    {{- fail (printf "kubernetes of the pool %v must be a map, as in {service: vllm}" .name) -}}
  {{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* A JSON list. */}}
{{- define "warmroute.watchedNamespaces" -}}
{{- $namespaces := list -}}
{{- range (include "warmroute.settings" . | fromJson).pools -}}
  {{- with .kubernetes -}}
    {{- $namespaces = .namespace | default $.Release.Namespace | toString | append $namespaces -}}
  {{- end -}}
{{- end -}}
{{- $namespaces | uniq | toJson -}}
{{- end -}}

{{/* Empty without an endpoint picker. */}}
{{- define "warmroute.pickerPort" -}}
{{- with (include "warmroute.settings" . | fromJson).endpoint_picker -}}
  {{- $listen := kindIs "map" . | ternary . dict | dig "listen" "" | toString -}}
  {{- $port := splitList ":" $listen | last -}}
  {{- if or (not (regexMatch `^(0\.0\.0\.0|\[::\]):[1-9][0-9]*$` $listen)) (has $port (list "8080" "8081")) -}}
    {{- fail "settings.endpoint_picker.listen must be 0.0.0.0:PORT or [::]:PORT, with a port other than 8080 and 8081" -}}
  {{- end -}}
  {{- $port -}}
{{- end -}}
{{- end -}}

{{/* The Secret with the picker's certificate. Empty if it has none, or the settings name their own. */}}
{{- define "warmroute.pickerSecret" -}}
{{- if and (include "warmroute.pickerPort" .) .Values.pickerTls.enabled -}}
  {{- if not (include "warmroute.settings" . | fromJson).endpoint_picker.tls -}}
    {{- .Values.pickerTls.existingSecret | default (printf "%s-picker" (include "warmroute.name" .)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "warmroute.adminScheme" -}}
{{- (include "warmroute.settings" . | fromJson).admin_tls | empty | ternary "http" "https" -}}
{{- end -}}

{{/* Both waits of a stopping gateway, with its defaults, and 5 s for its last error events. */}}
{{- define "warmroute.graceSeconds" -}}
{{- $settings := include "warmroute.settings" . | fromJson -}}
{{- $unitMs := dict "ms" 1 "s" 1000 "sec" 1000 "second" 1000 "m" 60000 "min" 60000 "minute" 60000 "h" 3600000 "hr" 3600000 "hour" 3600000 "d" 86400000 "day" 86400000 -}}
{{- $totalMs := 5000 -}}
{{- range $key, $default := dict "shutdown_delay" "5s" "drain_timeout" "5m" -}}
  {{- $text := dig $key $default $settings | toString -}}
  {{- $term := `([0-9]{1,9}\.?[0-9]*|\.[0-9]+) *(ms|(second|sec|minute|min|hour|hr|day)s?|s|m|h|d) *` -}}
  {{- if not (regexMatch (printf "^(0|(%s)+)$" $term) (lower $text)) -}}
    {{- fail (printf "settings.%s must be a time with its unit, such as %s or 1h30m, and no variable: the chart works out the pod's grace period from it" $key $default) -}}
  {{- end -}}
  {{- range regexFindAll $term (lower $text) -1 -}}
    {{- $unit := regexFind "[a-z]+" . -}}
    {{- $each := get $unitMs $unit | default (trimSuffix "s" $unit | get $unitMs) -}}
    {{- $totalMs = mulf (regexFind "[0-9.]+" . | float64) $each | ceil | int64 | add $totalMs -}}
  {{- end -}}
{{- end -}}
{{- div (add $totalMs 999) 1000 -}}
{{- end -}}

{{/* Changes with the settings that need new pods. */}}
{{- define "warmroute.restartChecksum" -}}
{{- $settings := include "warmroute.settings" . | fromJson -}}
{{- pick $settings "threads" "record" "state_file" "takeover_socket" "shared_state" "endpoint_picker" "admin_tls" | toJson | sha256sum -}}
{{- end -}}

{{/* Refuses settings with which a pod would not start, or that it would ignore. */}}
{{- define "warmroute.checkSettings" -}}
{{- $settings := include "warmroute.settings" . | fromJson -}}
{{- $instead := dict "listen" "service.port" "admin" "adminToken" "admin_token_env" "adminToken" "admin_token_file" "adminToken" -}}
{{- range $key, $value := $instead -}}
  {{- if hasKey $settings $key -}}
    {{- fail (printf "the chart sets settings.%s: remove it, and see the value %s" $key $value) -}}
  {{- end -}}
{{- end -}}
{{- range regexFindAll `[{,]"((api_key|secret|salt_secret|password)_)?env":"\w+"` (toJson $settings) -1 -}}
  {{- $variable := trimSuffix `"` . | splitList `"` | last -}}
  {{- if not (hasKey $.Values.secretEnv $variable) -}}
    {{- fail (printf "the settings name the variable %s: set secretEnv.%s to {existingSecret: NAME, key: KEY}" $variable $variable) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
