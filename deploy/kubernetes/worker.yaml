# Workers keep nothing on disk. A new one compiles its kernels first, and only then takes shards.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamcl-worker
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: streamcl-worker}
  template:
    metadata:
      labels: {app: streamcl-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9555"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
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
            matchLabels: {app: streamcl-worker}
      containers:
        - name: worker
          image: streamcl
          args: [worker, --config, /etc/streamcl/fleet.toml]
          ports:
            - {name: http, containerPort: 9555}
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
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamcl, readOnly: true}
            - {name: nats, mountPath: /etc/streamcl-nats, readOnly: true}
            - {name: kernels, mountPath: /var/cache/streamcl}
      volumes:
        - name: settings
          configMap: {name: streamcl}
        - name: nats
          secret: {secretName: streamcl-nats, optional: true, defaultMode: 288} # 0440
        - name: kernels
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamcl-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: streamcl-worker}
