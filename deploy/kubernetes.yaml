# Replicas of the image that deploy/Dockerfile builds. See docs/replicas.md.
#
# The Secret is made apart, so that no token is committed and applying this file never replaces one:
#
#   kubectl create secret generic toolcell --from-env-file=toolcell.env
#
# It holds TOOLCELL_STATE_URL, and TOOLCELL_TOKEN or each client's `token-env`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcell
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: toolcell
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolcell
    spec:
      automountServiceAccountToken: false
      # They would add variables named TOOLCELL_*.
      enableServiceLinks: false
      # The preStop hook, then up to 60 seconds of draining.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolcell
      containers:
        - name: toolcell
          image: toolcell-project:1
          args: ["mcp:serve", "--http", "0.0.0.0:8080", "--locked", "--trust", "--log-json", "--audit-stdout"]
          ports:
            - name: http
              containerPort: 8080
          envFrom:
            - secretRef:
                name: toolcell
          env:
            # Named here so that no pod starts without it, and keeps state of its own.
            - name: TOOLCELL_STATE_URL
              valueFrom:
                secretKeyRef:
                  name: toolcell
                  key: TOOLCELL_STATE_URL
          # Leaves time to load plugins that the image lacks, which comes before listening.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 150
          # Fails until every plugin has loaded and is compiled for this CPU.
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Goes on serving until the Service has stopped sending requests here.
            preStop:
              exec:
                command: ["sleep", "5"]
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: ["ALL"]
          volumeMounts:
            - name: home
              mountPath: /var/lib/toolcell
      volumes:
        - name: home
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: toolcell
spec:
  selector:
    app.kubernetes.io/name: toolcell
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolcell
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: toolcell
