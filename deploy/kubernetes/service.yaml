# Headless, so that a client sees every replica and balances each call.
apiVersion: v1
kind: Service
metadata:
  name: lossd
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: lossd }
  ports:
    - { name: grpc, port: 50051 }
    - { name: metrics, port: 9464 }
