# lossd calls nobody. To export traces, add an egress rule for DNS and the collector.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lossd
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: lossd }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { lossd-client: "true" }
      ports: [{ port: 50051 }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 9464 }]
