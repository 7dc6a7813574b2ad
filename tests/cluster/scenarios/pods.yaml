# Containers, scheduling and nodes. Model-labelled; __init__.py has the format.
- name: out-of-memory
  cause: Pod indexer runs just now, but is OOM-killed at its 96Mi limit every few minutes.
  root: pod/indexer
  mention: [[OOM], [96Mi]]
  fault: {RESTARTS: 7, BEGAN: $AGO500, ENDED: $AGO20}
  twin: {RESTARTS: 1, BEGAN: $AGO900000, ENDED: $AGO90000}
  objects:
    # A node with no kubelet leaves a pod whatever status it is given.
    - &bare-node {apiVersion: v1, kind: Node, name: $NS, spec: {taints: [{key: example.com/scenario, effect: NoSchedule}]}}
    - {run: Pod/indexer, pod: {nodeName: $NS}, container: {resources: {limits: {memory: 96Mi}}}}
  then:
    - status: pod/indexer
      is:
        phase: Running
        conditions: [{type: Ready, status: "True"}]
        containerStatuses:
          - name: main
            image: busybox:1
            imageID: ""
            ready: true
            restartCount: $RESTARTS
            state: {running: {startedAt: $ENDED}}
            lastState: {terminated: {reason: OOMKilled, exitCode: 137, startedAt: $BEGAN, finishedAt: $ENDED}}

- name: evicted
  cause: Pod scratch was evicted because its node ran low on ephemeral storage.
  root: pod/scratch
  mention: [[evict], [ephemeral-storage]]
  fault: {STATUS: {phase: Failed, reason: Evicted, message: "The node was low on resource: ephemeral-storage."}}
  twin: {STATUS: {phase: Succeeded}}
  objects: [*bare-node, {run: Pod/scratch, pod: {nodeName: $NS}}]
  then: [{status: pod/scratch, is: $STATUS}]

- name: lost-node
  cause: The node of pods left and right has stopped reporting.
  root: node/$NS
  mention: [[NotReady], [stopped posting]]
  fault: {READY: Unknown, SAYS: Kubelet stopped posting node status.}
  twin: {READY: "True", SAYS: kubelet is posting ready status}
  objects: [*bare-node, {run: Pod/left, pod: {nodeName: $NS}}, {run: Pod/right, pod: {nodeName: $NS}}]
  then:
    - {status: node/$NS, is: {conditions: [{type: Ready, status: $READY, message: $SAYS}]}}
    - {status: pod/left, is: &running {phase: Running, conditions: [{type: Ready, status: "True"}]}}
    - {status: pod/right, is: *running}

- name: disk-pressure
  cause: The node of pod tenant is short of disk.
  root: node/$NS
  mention: [[DiskPressure]]
  fault: {PRESSURE: "True"}
  twin: {PRESSURE: "False"}
  objects: [*bare-node, {run: Pod/tenant, pod: {nodeName: $NS}}]
  then:
    - {status: node/$NS, is: {conditions: [{type: DiskPressure, status: $PRESSURE, reason: KubeletHasDiskPressure}]}}
    - {status: pod/tenant, is: *running}

- name: no-such-executable
  cause: The command of Deployment relay, /opt/relay/serve, is not in its image.
  root: deployment/relay
  mention: [[/opt/relay/serve]]
  objects: [{run: Deployment/relay, container: {command: [/opt/relay/serve]}}]

- name: crash-then-recover
  cause: Deployment sieve always ends in a KeyError for 'region'.
  root: deployment/sieve
  mention: [[KeyError], [region]]
  fault: {CRASHES: 9999}
  twin: {CRASHES: 1}
  objects:
    - run: Deployment/sieve
      container: {volumeMounts: [{name: state, mountPath: /state}]}
      pod: {volumes: [{name: state, emptyDir: {}}]}
      script: |
        echo >> /state/runs; [ $(wc -l < /state/runs) -gt $CRASHES ] && exec sleep 86400
        echo 'WARNING cache directory not found, using /tmp'
        printf 'Traceback (most recent call last):\n  File "sieve.py", line 9, in <module>\nKeyError: "region"\n'; exit 1

- name: exits-cleanly
  cause: Deployment notice runs a command that ends at once with code 0, so it is restarted for ever.
  root: deployment/notice
  mention: [[code 0]]
  fault: {KIND: Deployment}
  twin: {KIND: Job}
  objects: [{run: $KIND/notice, script: echo sent}]

- name: sidecar-crash
  cause: The sidecar of Deployment gallery cannot open /etc/shipper.toml.
  root: deployment/gallery
  mention: [[sidecar], [shipper.toml]]
  fault: {SCRIPT: cat /etc/shipper.toml}
  twin: {SCRIPT: exec sleep 86400}
  objects: [{run: Deployment/gallery, pod: {initContainers: [{name: shipper, restartPolicy: Always, script: $SCRIPT}]}}]

- name: init-waits-for-nothing
  cause: The init container of Deployment forum waits for Service accounts-db, which does not exist.
  root: deployment/forum
  mention: [[init], [accounts-db]]
  fault: {SCRIPT: "until nc -w 1 accounts-db 5432; do sleep 5; done"}
  twin: {SCRIPT: "for n in $(seq 9000); do echo migrated table $n; sleep 10; done"}
  objects: [{run: Deployment/forum, pod: {initContainers: [{name: prepare, script: $SCRIPT}]}}]

- name: startup-probe-too-short
  cause: The startup probe of Deployment archive gives up after 4 seconds, long before the server listens.
  root: deployment/archive
  mention: [[startup probe]]
  fault: {TRIES: 2}
  twin: {TRIES: 9000}
  objects:
    - run: Deployment/archive
      script: sleep 9000; exec httpd -f -p 8080
      container: {startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, failureThreshold: $TRIES}}
    - service: archive

- name: must-not-be-root
  cause: Deployment clerk has runAsNonRoot, and its image runs as root.
  root: deployment/clerk
  mention: [[runAsNonRoot]]
  fault: {USER: null}
  twin: {USER: 1000}
  objects: [{run: Deployment/clerk, container: {securityContext: {runAsNonRoot: true, runAsUser: $USER}}}]

- name: missing-key
  cause: Deployment beacon reads key colour of ConfigMap look, which has only color.
  root: deployment/beacon
  mention: [[colour], [look]]
  fault: {OPTIONAL: false}
  twin: {OPTIONAL: true}
  objects:
    - {apiVersion: v1, kind: ConfigMap, name: look, data: {color: teal}}
    - run: Deployment/beacon
      container: {env: [{name: TINT, valueFrom: {configMapKeyRef: {name: look, key: colour, optional: $OPTIONAL}}}]}

- name: taint
  cause: The only node that Deployment trainer may use has the taint accelerator=only, which it does not tolerate.
  root: deployment/trainer
  mention: [[accelerator=only], [taint]]
  objects:
    - {apiVersion: v1, kind: Node, name: $NS, metadata: {labels: {pool: $NS}}, spec: {taints: [{key: accelerator, value: only, effect: NoSchedule}]}}
    - {run: Deployment/trainer, pod: {nodeSelector: {pool: $NS}, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]}}

- name: cordon
  cause: The only node that Deployment scribe may use is cordoned.
  root: node/$NS
  mention: [[cordon], [scribe]]
  objects:
    - {apiVersion: v1, kind: Node, name: $NS, metadata: {labels: {pool: $NS}}, spec: {unschedulable: true}}
    - {run: Deployment/scribe, pod: {nodeSelector: {pool: $NS}, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]}}

- name: anti-affinity
  cause: The replicas of Deployment quorum must be on different nodes, and there is only one.
  root: deployment/quorum
  mention: [[anti-affinity]]
  fault: {REPLICAS: 2}
  twin: {REPLICAS: 1}
  objects:
    - run: Deployment/quorum
      spec: {replicas: $REPLICAS}
      pod:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: quorum}}}

- name: missing-claim
  cause: Deployment darkroom mounts claim negatives, which does not exist.
  root: deployment/darkroom
  mention: [[negatives], [not exist, missing, not found]]
  objects: [{run: Deployment/darkroom, pod: {volumes: [{name: film, persistentVolumeClaim: {claimName: negatives}}]}}]
