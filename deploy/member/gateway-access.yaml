# What the gateway may do. Its pods are in ../gateway. In each control plane's namespace, the manager lets it note clients.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airfield-gateway
  namespace: airfield-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airfield-gateway
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [airfield-route]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airfield-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: airfield-gateway}
subjects:
  - {kind: ServiceAccount, name: airfield-gateway, namespace: airfield-system}
