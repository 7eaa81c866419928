{{/* Every object of the kustomize base .folder, with .values laid over its Deployment and its settings file. */}}
{{- define "airfield.side" }}
{{- $values := .values }}
{{- $image := .root.Values.image }}
{{- $config := toYaml $values.config }}
{{- range $path, $_ := .root.Files.Glob (printf "%s/*.yaml" .folder) }}
{{- if ne (base $path) "kustomization.yaml" }}
{{- range regexSplit "(?m)^---\r?$" ($.root.Files.Get $path) -1 }}
{{- $object := fromYaml . }}
{{- if hasKey ($object.data | default dict) "config.yaml" }}
  {{- $_ := set $object.data "config.yaml" $config }}
{{- else if and (eq $object.kind "Role") (eq $object.metadata.name "airfield-manager") $image.pullSecrets }}
  {{- /* The manager copies its pull secrets to every control plane. */}}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $image.pullSecrets "verbs" (list "get") }}
  {{- $_ := set $object "rules" (append $object.rules $rule) }}
{{- else if and (eq $object.kind "ServiceAccount") (eq $object.metadata.name "airfield-manager") }}
  {{- with $values.serviceAccountAnnotations }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
{{- else if and (eq $object.kind "Service") (eq $object.metadata.name "airfield-gateway") }}
  {{- $_ := set (first $object.spec.ports) "port" (dig "gateway" "port" 443 $values.config) }}
  {{- $_ := mergeOverwrite $object $values.service }}
{{- else if eq $object.kind "Deployment" }}
  {{- $pod := $object.spec.template.spec }}
  {{- $container := first $pod.containers }}
  {{- $_ := set $object.spec "replicas" $values.replicas }}
  {{- $_ := set $container "image" (printf "%s:%s" $image.repository ($image.tag | default $.root.Chart.AppVersion)) }}
  {{- $_ := set $container "resources" $values.resources }}
  {{- with $values.nodeSelector }}{{ $_ := set $pod "nodeSelector" . }}{{ end }}
  {{- with $values.tolerations }}{{ $_ := set $pod "tolerations" . }}{{ end }}
  {{- range $image.pullSecrets }}
    {{- $_ := set $pod "imagePullSecrets" (append ($pod.imagePullSecrets | default list) (dict "name" .)) }}
  {{- end }}
  {{- if $values.config }}
    {{- /* Settings are read at start, so new ones must roll the pods. */}}
    {{- $_ := set $object.spec.template.metadata "annotations" (dict "airfield.dev/config" (sha256sum $config)) }}
  {{- end }}
  {{- with $values.podLabels }}{{ $_ := merge $object.spec.template.metadata.labels . }}{{ end }}
  {{- with $values.backupVolume }}
    {{- $_ := set $container "volumeMounts" (append $container.volumeMounts (dict "name" "backups" "mountPath" "/backups")) }}
    {{- $_ := set $pod "volumes" (append $pod.volumes (merge (dict "name" "backups") .)) }}
    {{- /* The group makes the volume writable. OpenShift gives one by itself, and refuses any other. */}}
    {{- $isOpenShift := $.root.Capabilities.APIVersions.Has "security.openshift.io/v1" }}
    {{- if not (dig "controlPlanes" "platformAssignsUsers" $isOpenShift $values.config) }}
      {{- $_ := merge $pod.securityContext (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") }}
    {{- end }}
  {{- end }}
  {{- if $values.remoteHub }}
    {{- $_ := set $container "args" (append $container.args "--hub-kubeconfig=/etc/airfield/hub/kubeconfig") }}
  {{- end }}
  {{- if $values.certManager }}
    {{- $flags := list "--tls-cert-file=/etc/tls/tls.crt" "--tls-private-key-file=/etc/tls/tls.key" }}
    {{- $mount := dict "name" "tls" "mountPath" "/etc/tls" "readOnly" true }}
    {{- $volume := dict "name" "tls" "secret" (dict "secretName" "airfield-server-tls") }}
    {{- $_ := set $container "args" (concat $container.args $flags) }}
    {{- $_ := set $container "volumeMounts" (append $container.volumeMounts $mount) }}
    {{- $_ := set $pod "volumes" (append $pod.volumes $volume) }}
  {{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
