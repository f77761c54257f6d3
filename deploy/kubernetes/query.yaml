# Query nodes are stateless: scale them freely.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wfarchive-query
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: query}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: query}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8088"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A role takes up to 29 s to stop.
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: query
          image: wfarchive
          args: [query]
          env:
            - name: WFARCHIVE_STREAM_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: stream_url}}
            - name: WFARCHIVE_CLICKHOUSE_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: clickhouse_url}}
            - name: WFARCHIVE_REDIS_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: redis_url, optional: true}}
            - name: WFARCHIVE_IM_ADMIN_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: im_admin_url}}
            - name: WFARCHIVE_IM_SECRET
              valueFrom: {secretKeyRef: {name: wfarchive, key: im_secret}}
            - name: WFARCHIVE_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: wfarchive, key: admin_token, optional: true}}
            - name: WFARCHIVE_SEAL_KEY
              valueFrom: {secretKeyRef: {name: wfarchive, key: seal_key, optional: true}}
            - name: WFARCHIVE_MEDIA_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: media_url, optional: true}}
            - name: WFARCHIVE_PUBLIC_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: public_url, optional: true}}
          ports: [{name: http, containerPort: 8088}]
          # A role listens only after the tables are migrated, which can take hours. It exits by itself if it cannot start.
          startupProbe: {httpGet: {path: /api/health/live, port: http}, periodSeconds: 2, failureThreshold: 302400}
          livenessProbe: {httpGet: {path: /api/health/live, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /api/health/ready, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          # Lets the Service drop the pod before it stops listening.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
---
apiVersion: v1
kind: Service
metadata:
  name: wfarchive
spec:
  selector: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: query}
  ports: [{name: http, port: 8088, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wfarchive-query
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: query}
