# The HTTP port has no keys, so only the namespace of Prometheus may reach it.
# A node's own probes are always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamcl
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [streamcl-gateway, streamcl-worker]}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: zeromq}]
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
