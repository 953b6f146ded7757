# Push the image to your registry, set `image` and `bootstrap_servers` below, and then:
#   kubectl apply -f deploy/kubernetes/
# After a change of config:
#   kubectl rollout restart deployment/streamacc
# The keys of a Secret named streamacc, if there is one, are available as ${VAR} in the config.
# Each pod reports only its own domains, so give Prometheus's job `streamacc` them all:
#   dns_sd_configs: [{names: [streamacc.default.svc.cluster.local], type: A, port: 9464}]
# The tests check these against the schemas of Kubernetes 1.30. They apply them to no cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamacc
data:
  config.yaml: |
    kafka:
      bootstrap_servers: kafka:9092
    http:
      host: 0.0.0.0
    log:
      format: json
---
# All state is in Kafka, so pods need neither volumes nor stable names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamacc
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamacc}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamacc}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamacc
          image: streamacc:1.2.0 # build deploy/Dockerfile, and push it to your registry
          args: [run, -c, /etc/streamacc/config.yaml]
          envFrom:
            # Its keys are there for ${VAR} in the config.
            - secretRef: {name: streamacc, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          resources:
            # One process uses about one core at most: for more, add replicas.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamacc, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamacc}
        - name: temporary
          emptyDir: {}
---
# Headless, because each pod reports only its own domains and Prometheus must scrape them all.
apiVersion: v1
kind: Service
metadata:
  name: streamacc
  labels: {app.kubernetes.io/name: streamacc}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamacc}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamacc
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamacc}
