# Replicas on a PostgreSQL that you provide. Set the image, make the secret as docs/deployment.md
# says, and add policies with `qloop push`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qloop
spec:
  replicas: 3
  selector:
    matchLabels: { app: qloop }
  template:
    metadata:
      labels: { app: qloop }
    spec:
      # Kubernetes would otherwise set QLOOP_PORT and its kin, after the Service's name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: qloop
          image: qloop:0.4.0
          envFrom:
            - secretRef: { name: qloop }
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "3", memory: 1Gi }
            limits: { cpu: "3", memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a moment after a pod has begun to stop.
            preStop:
              exec: { command: [sleep, "5"] }
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: qloop
spec:
  selector: { app: qloop }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: qloop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: qloop }
