{{- if ne .Release.Namespace "airfield-system" }}
{{- fail "Airfield lives in the namespace airfield-system: pass --namespace airfield-system" }}
{{- end }}
{{- if not (or .Values.hub.enabled .Values.member.enabled (.Values.clusterApi).enabled) }}
{{- fail "say what this cluster is: --set hub.enabled=true, member.enabled=true or clusterApi.enabled=true, or several" }}
{{- end }}
{{- if .Values.hub.enabled }}
{{- include "airfield.side" (dict "root" . "folder" "hub" "values" .Values.hub) }}
{{- end }}
{{- if .Values.member.enabled }}
{{- include "airfield.side" (dict "root" . "folder" "member" "values" .Values.member) }}
{{- if dig "gateway" "domain" "" .Values.member.config }}
{{- $inherited := pick .Values.member "config" "nodeSelector" "tolerations" }}
{{- include "airfield.side" (dict "root" . "folder" "gateway" "values" (merge (deepCopy .Values.member.gateway) $inherited)) }}
{{- end }}
{{- end }}
{{- if (.Values.clusterApi).enabled }}
{{- include "airfield.side" (dict "root" . "folder" "cluster-api" "values" .Values.clusterApi) }}
{{- end }}
