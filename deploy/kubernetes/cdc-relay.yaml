# Two copies: one leads and the other stands by. docs/deployment.md shows how to create the image and the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cdc-relay
data:
  relay.yaml: |
    postgres: postgres://relay@postgres/shop
    postgres-password-file: /run/secrets/cdc-relay/postgres-password
    kafka: kafka:9092
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cdc-relay
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: cdc-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cdc-relay}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9654"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30 # above shutdown-timeout
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cdc-relay}
      containers:
        - name: cdc-relay
          image: registry.example/cdc-relay:VERSION # your own build of the Dockerfile
          args:
            - run
            - --config=/etc/cdc-relay/relay.yaml
            - --listen=:9654
            - --log-format=json
            - --stay-on-halt # a crash loop would hide the reason and the metrics
          ports:
            - {name: http, containerPort: 9654}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi} # room for an event of max-event-size
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/cdc-relay, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/cdc-relay, readOnly: true}
      volumes:
        - name: config
          configMap: {name: cdc-relay}
        - name: secrets
          secret: {secretName: cdc-relay, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: cdc-relay
  labels: {app.kubernetes.io/name: cdc-relay}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a copy that is not ready has the metrics that matter most
  selector: {app.kubernetes.io/name: cdc-relay}
  ports:
    - {name: http, port: 9654, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cdc-relay
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # an outage of Kafka must not hold up a node's drain
  selector:
    matchLabels: {app.kubernetes.io/name: cdc-relay}
