{{- if and .Values.hub.enabled .Values.hub.config.argoCD }}
# Lets the server register control planes with Argo CD.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airfield
  namespace: {{ quote .Values.hub.config.argoCD.namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-server-project}
subjects:
  - {kind: ServiceAccount, name: airfield-server, namespace: airfield-system}
{{- end }}
