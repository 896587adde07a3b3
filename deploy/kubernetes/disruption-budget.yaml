apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lossd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: lossd }
