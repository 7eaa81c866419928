apiVersion: apps/v1
kind: Deployment
metadata:
  name: airfield-cluster-api
  namespace: airfield-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: airfield-cluster-api}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airfield-cluster-api}
    spec:
      serviceAccountName: airfield-cluster-api-manager
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: airfield-cluster-api}
      containers:
        - name: manager
          image: airfield:0.1.0
          args:
            - cluster-api
            - --listen=0.0.0.0:8080
            - --identity=$(POD_NAME)
            - --lease-namespace=$(POD_NAMESPACE)
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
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
            - {name: hub, mountPath: /etc/airfield/hub, readOnly: true}
      volumes:
        # For a hub that is another cluster: --hub-kubeconfig=/etc/airfield/hub/kubeconfig
        - {name: hub, secret: {secretName: airfield-cluster-api-hub, optional: true}}
