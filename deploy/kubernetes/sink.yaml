# One pod writes to ClickHouse, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wfarchive-sink
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: sink}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wfarchive, app.kubernetes.io/component: sink}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8088"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A role takes up to 29 s to stop.
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: sink
          image: wfarchive
          args: [sink]
          env:
            - name: WFARCHIVE_STREAM_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: stream_url}}
            - name: WFARCHIVE_CLICKHOUSE_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: clickhouse_url}}
            - name: WFARCHIVE_MEDIA_FROM
              valueFrom: {secretKeyRef: {name: wfarchive, key: media_from, optional: true}}
            - name: WFARCHIVE_SEAL_KEY
              valueFrom: {secretKeyRef: {name: wfarchive, key: seal_key, optional: true}}
            - name: WFARCHIVE_MEDIA_URL
              valueFrom: {secretKeyRef: {name: wfarchive, key: media_url, optional: true}}
          # A file waits here on its way to S3.
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          ports: [{name: http, containerPort: 8088}]
          # A role listens only after the tables are migrated, which can take hours. It exits by itself if it cannot start.
          startupProbe: {httpGet: {path: /api/health/live, port: http}, periodSeconds: 2, failureThreshold: 302400}
          livenessProbe: {httpGet: {path: /api/health/live, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /api/health/ready, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
