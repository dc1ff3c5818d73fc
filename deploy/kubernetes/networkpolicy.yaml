# Only pods of its own namespace may call the daemon. docs/security.md adds TLS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: powderd
  labels:
    app.kubernetes.io/name: powderd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: powderd
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: grpc
    - from:
        - namespaceSelector: {}
      ports:
        - port: metrics
