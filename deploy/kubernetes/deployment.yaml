apiVersion: apps/v1
kind: Deployment
metadata:
  name: lossd
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: lossd }
  # gRPC clients look a name up at most every 30 s, and DNS may cache it for 30 more. So a new pod
  # is known to them before an old one leaves.
  minReadySeconds: 60
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: lossd }
    spec:
      # The shutdown delay, the 20 s drain, and a margin.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      # A Service named lossd would otherwise add LOSSD_ variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tls, secret: { secretName: lossd-tls } }
      containers:
        - name: lossd
          image: lossd
          env:
            - name: LOSSD_TOKEN
              valueFrom:
                secretKeyRef: { name: lossd, key: token }
            - { name: LOSSD_TLS_CERT, value: /etc/lossd/tls/tls.crt }
            - { name: LOSSD_TLS_KEY, value: /etc/lossd/tls/tls.key }
            - { name: LOSSD_DRAIN_SECONDS, value: "20" }
            - { name: LOSSD_LOG_FORMAT, value: json }
            - { name: LOSSD_SHUTDOWN_DELAY_SECONDS, value: "10" }
            - { name: LOSSD_MAX_CONNECTION_AGE_SECONDS, value: "60" }
          volumeMounts:
            - { name: tls, mountPath: /etc/lossd/tls, readOnly: true }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: health, containerPort: 50052 }
            - { name: metrics, containerPort: 9464 }
          # The kubelet's gRPC probes cannot do TLS, so they use the plaintext health port.
          readinessProbe:
            grpc: { port: 50052 }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc: { port: 50052 }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
