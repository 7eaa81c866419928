apiVersion: v1
kind: ConfigMap
metadata:
  name: airfield-manager
  namespace: airfield-system
data:
  config.yaml: "{}"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airfield-manager
  namespace: airfield-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: airfield-manager}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airfield-manager}
    spec:
      serviceAccountName: airfield-manager
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: airfield-manager}
      containers:
        - name: manager
          image: airfield:0.1.0
          args:
            - manager
            - --runtime=pods
            - --listen=0.0.0.0:8080
            - --identity=$(POD_NAME)
            - --config=/etc/airfield/config.yaml
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/airfield, readOnly: true}
      volumes:
        - {name: config, configMap: {name: airfield-manager}}
