apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: { app.kubernetes.io/name: lossd }
resources: [deployment.yaml, service.yaml, autoscaler.yaml, disruption-budget.yaml, network-policy.yaml]
images:
  - { name: lossd, newTag: 0.3.0 }
