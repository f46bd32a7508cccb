# Gateways hold no state, so a robot may reach any of them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamcl-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: streamcl-gateway}
  template:
    metadata:
      labels: {app: streamcl-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9555"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: streamcl-gateway}
      containers:
        - name: gateway
          image: streamcl
          args: [gateway, --config, /etc/streamcl/fleet.toml]
          ports:
            - {name: http, containerPort: 9555}
            - {name: zeromq, containerPort: 5555}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamcl, readOnly: true}
            - {name: nats, mountPath: /etc/streamcl-nats, readOnly: true}
            - {name: keys, mountPath: /etc/streamcl-keys, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: streamcl}
        - name: nats
          secret: {secretName: streamcl-nats, optional: true, defaultMode: 288} # 0440
        - name: keys
          secret: {secretName: streamcl-keys, defaultMode: 288} # 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamcl-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: streamcl-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: streamcl-gateway
spec:
  # For robots outside the cluster, make this a LoadBalancer.
  type: ClusterIP
  selector: {app: streamcl-gateway}
  ports:
    - {name: zeromq, port: 5555, targetPort: zeromq}
