# Workers and gateways, for a NATS cluster that is already there: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - gateway.yaml
  - network-policy.yaml
configMapGenerator:
  - name: streamcl
    files: [fleet.toml]
images:
  - name: streamcl
    # Where you pushed the image of deploy/Dockerfile.
    newName: registry.example/streamcl
    newTag: your-tag
