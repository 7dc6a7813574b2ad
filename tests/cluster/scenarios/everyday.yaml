# The faults that are met most often, and four things that look like faults. Model-labelled; __init__.py has the format.
- name: unset-variable
  cause: Deployment ledger exits at start because LEDGER_DSN is not set.
  root: deployment/ledger
  mention: [[LEDGER_DSN]]
  objects:
    - run: Deployment/ledger
      spec: {replicas: 3}
      script: 'echo "reading settings"; : "${LEDGER_DSN:?is not set}"; exec sleep 86400'
    - service: ledger

- name: registry-down
  cause: Deployment kiosk cannot pull its image, since the registry refuses connections.
  root: deployment/kiosk
  mention: [["127.0.0.1:1/retail/kiosk"], [pull], [refus]]
  objects:
    - {run: Deployment/kiosk, container: {image: "127.0.0.1:1/retail/kiosk:7.1"}}

- name: init-typo
  cause: The init container of Deployment atelier calls chmdo, which is no command.
  root: deployment/atelier
  mention: [[chmdo], [init]]
  objects:
    - {run: Deployment/atelier, pod: {initContainers: [{name: permissions, script: "chmdo 755 /tmp"}]}}

- name: job-out-of-retries
  cause: Job rollup has used up its retries because the broker at queue-east:5673 refuses connections.
  root: job/rollup
  mention: [["queue-east:5673"], [retries, backoff]]
  objects:
    - run: Job/rollup
      spec: {backoffLimit: 1}
      script: 'echo "dial tcp queue-east:5673: connection refused"; echo "FATAL giving up"; exit 3'

- name: node-selector
  cause: No node has the label rack=north that Deployment smelter asks for.
  root: deployment/smelter
  mention: [[rack=north], [selector, label]]
  objects:
    - {run: Deployment/smelter, pod: {nodeSelector: {rack: north}}}

- name: too-much-cpu
  cause: Deployment render requests 512 CPUs, more than any node has.
  root: deployment/render
  mention: [["512"], [cpu]]
  objects:
    - {run: Deployment/render, container: {resources: {requests: {cpu: "512"}}}}

- name: readiness-path
  cause: The readiness probe of Deployment lobby asks for /healthy, which answers 404.
  root: deployment/lobby
  mention: [[/healthy], ["404"], [readiness]]
  objects:
    - run: Deployment/lobby
      script: "echo ok > /tmp/healthz; exec httpd -f -p 8080 -h /tmp"
      container: {readinessProbe: {httpGet: {path: /healthy, port: 8080}, periodSeconds: 5}}

- name: service-selector
  cause: Service parcels selects app=parcel, while the pods have app=parcels.
  root: service/parcels
  mention: [["app=parcel,", "app=parcel "], [app=parcels]]
  objects:
    - run: Deployment/parcels
    - {service: parcels, selector: {app: parcel}}

- name: liveness-port
  cause: The liveness probe of Deployment turnstile uses port 7007, while the server listens on 8080.
  root: deployment/turnstile
  mention: [["7007"], [liveness]]
  objects:
    - run: Deployment/turnstile
      script: exec httpd -f -p 8080 -h /tmp
      container:
        ports: [{containerPort: 8080}]
        livenessProbe: {tcpSocket: {port: 7007}, periodSeconds: 2, failureThreshold: 2}

- name: quota
  cause: ResourceQuota allowance leaves memory for only one of the two pods of Deployment ferry.
  root: deployment/ferry
  mention: [[allowance], [quota]]
  objects:
    - {apiVersion: v1, kind: ResourceQuota, name: allowance, spec: {hard: {requests.memory: 12Mi}}}
    - {run: Deployment/ferry, spec: {replicas: 0}, container: {resources: {requests: {memory: 8Mi}}}}
  then:
    - [wait, "--for=jsonpath={.status.hard}", resourcequota/allowance, --timeout=120s]
    - [scale, deployment/ferry, --replicas=2]

- name: missing-configmap
  cause: Deployment signpost mounts ConfigMap directions, which does not exist.
  root: deployment/signpost
  mention: [[directions], [not exist, missing, not found]]
  objects:
    - run: Deployment/signpost
      container: {volumeMounts: [{name: settings, mountPath: /settings}]}
      pod: {volumes: [{name: settings, configMap: {name: directions}}]}

- name: missing-storage-class
  cause: Claim vault-files of Deployment vault asks for StorageClass quartz, which does not exist.
  root: persistentvolumeclaim/vault-files
  mention: [[quartz], [deployment/vault]]
  objects:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      name: vault-files
      spec: {storageClassName: quartz, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    - {run: Deployment/vault, pod: {volumes: [{name: files, persistentVolumeClaim: {claimName: vault-files}}]}}

- name: missing-secret
  cause: Deployment pager reads a variable from Secret sms-account, which does not exist.
  root: deployment/pager
  mention: [[sms-account], [not exist, missing, not found]]
  objects:
    - {run: Deployment/pager, container: {env: [{name: ACCOUNT, valueFrom: {secretKeyRef: {name: sms-account, key: id}}}]}}

- name: dependency-at-zero
  cause: Deployment till is not ready because Deployment pricebook, behind Service prices, is scaled to zero.
  root: deployment/pricebook
  mention: [[prices], [zero, 0 replicas], [till]]
  objects:
    - {run: Deployment/pricebook, spec: {replicas: 0}}
    - {service: prices, selector: {app: pricebook}}
    - run: Deployment/till
      script: 'while true; do echo "GET http://prices/list: connection refused"; sleep 3; done'
      container: {readinessProbe: {exec: {command: [test, -e, /tmp/loaded]}, periodSeconds: 10}}

- name: finished-job
  objects:
    - {run: Job/census, script: echo counted}

- name: scaled-to-zero
  objects:
    - {run: Deployment/winter, spec: {replicas: 0}}
    - service: winter

- name: headless-and-external
  objects:
    - run: Deployment/choir
    - {service: choir, clusterIP: None}
    - {apiVersion: v1, kind: Service, name: upstream, spec: {type: ExternalName, externalName: feed.example.com}}

- name: claim-before-first-use
  objects:
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: $NS, provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      name: spare
      spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
