apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: powderd
  labels:
    app.kubernetes.io/name: powderd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: powderd
  # The old pod has to give up its GPUs first, so nodes go one at a time.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: powderd
    spec:
      # NVIDIA's GPU Operator sets this label.
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        # kubectl create secret generic powderd --from-file=secrets/tokens
        - name: secrets
          secret:
            secretName: powderd
      containers:
        - name: powderd
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: registry.example/powderd:cuda
          env:
            - name: POWDERD_DEVICES
              value: cuda
            - name: POWDERD_TOKEN_FILE
              value: /etc/powderd/secrets/tokens
            - name: POWDERD_LOG_FORMAT
              value: json
          volumeMounts:
            - name: secrets
              mountPath: /etc/powderd/secrets
              readOnly: true
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
            limits:
              # The GPUs to take on each node. A node with fewer gets no daemon.
              nvidia.com/gpu: 1
          # Opening many GPUs takes a while.
          startupProbe:
            grpc:
              port: 50051
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc:
              port: 50051
              service: powderd.v1.PowderService
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc:
              port: 50051
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
