# The hub, with its serving certificate from cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../deploy/hub
  - certificates.yaml
patches:
  - target: {kind: APIService}
    patch: |
      - op: add
        path: /metadata/annotations
        value: {cert-manager.io/inject-ca-from: airfield-system/airfield-server}
  - target: {kind: Deployment, name: airfield-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert-file=/etc/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-private-key-file=/etc/tls/tls.key}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/tls, readOnly: true}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: tls, secret: {secretName: airfield-server-tls}}}
