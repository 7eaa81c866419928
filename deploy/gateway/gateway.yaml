apiVersion: v1
kind: Service
metadata:
  name: airfield-gateway
  namespace: airfield-system
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: airfield-gateway}
  ports:
    - {name: tls, port: 443, targetPort: tls}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: airfield-gateway
  namespace: airfield-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: airfield-gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airfield-gateway
  namespace: airfield-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: airfield-gateway}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airfield-gateway}
    spec:
      serviceAccountName: airfield-gateway
      enableServiceLinks: false
      # Longer than --shutdown-delay and --drain-timeout together.
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: airfield-gateway}
      containers:
        - name: gateway
          image: airfield:0.1.0
          args:
            - gateway
            - --listen=0.0.0.0:8443
            - --health-listen=0.0.0.0:8080
            - --config=/etc/airfield/config.yaml
          ports:
            - {name: tls, containerPort: 8443}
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
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/airfield, readOnly: true}
      volumes:
        - {name: config, configMap: {name: airfield-manager}}
