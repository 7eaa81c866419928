# This folder is the chart too: its templates read the manifests of the kustomize bases beside them.
apiVersion: v2
name: airfield
description: One Kubernetes API for the projects and hosted control planes of a whole fleet
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
