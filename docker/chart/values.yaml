image:
  # Required: where you have pushed the image of docker/Dockerfile.
  repository: ""
  # The chart's version unless given.
  tag: ""
  pullSecrets: []

# Required: an existing Secret. Each of its keys becomes a variable of the server:
#   WHEELYARD_ADMIN_TOKEN, always
#   WHEELYARD_DATABASE, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY unless the service account has a role, with `storage`
#   WHEELYARD_OIDC_CLIENT_SECRET and WHEELYARD_SECRET_NAME, if you use them
secretName: ""

# More than one needs `storage`.
replicas: 1

# s3://BUCKET/PREFIX, with PostgreSQL. Without it, everything is on the volume.
storage: ""
s3:
  endpoint: ""
  region: ""

# Each pod's volume. With `storage` it holds only uploads on their way, and up to bucket-cache-size of copies.
volume:
  size: 100Gi
  storageClass: ""

# The address that people use. Its host is the ingress's, and the audience of service accounts' tokens.
publicUrl: ""

# Flags of `wheelyard serve`, such as `work-memory: 1GiB` or `trusted-proxy: [10.0.0.0/8]`.
settings: {}

# The text of a setup.toml, which a job applies after each install and upgrade: --set-file setup=setup.toml
setup: ""

service:
  type: ClusterIP
  port: 8080

ingress:
  enabled: false
  className: ""
  # The Secret with the certificate.
  tlsSecretName: ""
  # The ingress must neither limit nor buffer bodies. These say so to ingress-nginx.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"

# A ServiceMonitor and the alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  # Required: a Secret whose key `token` holds a token with the role read.
  tokenSecretName: ""
  labels: {}

backup:
  # An existing PersistentVolumeClaim to back up to. Without one there is no backup.
  claimName: ""
  schedule: "17 3 * * *"

# The server plans for about 512 MiB. What it has beyond that holds files in the system's cache.
resources:
  requests:
    cpu: "1"
    memory: 1Gi

serviceAccountName: ""
nodeSelector: {}
tolerations: []
# For the server and its backup, as for a ca-file.
extraVolumes: []
extraVolumeMounts: []
