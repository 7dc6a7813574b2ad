# Controllers, storage, deletions and custom resources. Model-labelled; __init__.py has the format.
- name: limit-range
  cause: StatefulSet cellar asks for a 64Mi limit, and a LimitRange allows 32Mi.
  root: statefulset/cellar
  mention: [[LimitRange], [32Mi]]
  fault: {LIMIT: 64Mi}
  twin: {LIMIT: 16Mi}
  objects:
    - {apiVersion: v1, kind: LimitRange, name: bounds, spec: {limits: [{type: Container, max: {memory: 32Mi}}]}}
    - {run: StatefulSet/cellar, container: {resources: {limits: {memory: $LIMIT}}}}

- name: missing-service-account
  cause: Job sweep names ServiceAccount janitor, which does not exist.
  root: job/sweep
  mention: [[janitor]]
  fault: {ACCOUNT: janitor}
  twin: {ACCOUNT: default}
  objects: [{run: Job/sweep, script: "true", pod: {serviceAccountName: $ACCOUNT}}]

- name: pod-security
  cause: DaemonSet probe-kit is privileged, which its namespace's Pod Security level forbids.
  root: daemonset/probe-kit
  mention: [[PodSecurity], [privileged]]
  objects:
    - {run: DaemonSet/probe-kit, pod: {nodeSelector: {pool: none}}, container: {securityContext: {privileged: true}}}
  then:
    - [label, namespace, $NS, pod-security.kubernetes.io/enforce=baseline]
    - [patch, daemonset/probe-kit, --patch, '{"spec": {"template": {"spec": {"nodeSelector": null}}}}']

- name: stuck-rollout
  cause: The new revision of Deployment menu has an image that cannot be pulled; the old one still serves.
  root: deployment/menu
  mention: [["127.0.0.1:1/menu:2"], [pull]]
  fault: {IMAGE: "127.0.0.1:1/menu:2"}
  twin: {IMAGE: "busybox:2"}
  objects: [{run: Deployment/menu}]
  then:
    - [rollout, status, deployment/menu, --timeout=240s]
    - [set, image, deployment/menu, main=$IMAGE]

- name: job-deadline
  cause: Job export ran past its deadline of 3 seconds.
  root: job/export
  mention: [[deadline]]
  fault: {DEADLINE: 3}
  twin: {DEADLINE: 9000}
  objects: [{run: Job/export, spec: {activeDeadlineSeconds: $DEADLINE}}]

- name: failing-cron-job
  cause: The runs of CronJob digest fail because /reports/daily.csv does not exist.
  root: cronjob/digest
  mention: [[daily.csv]]
  fault: {SUSPEND: false}
  twin: {SUSPEND: true}
  objects: [{run: CronJob/digest, script: cat /reports/daily.csv, spec: {schedule: "0 0 29 2 *", suspend: $SUSPEND}}]
  then: [[create, job, digest-1, --from=cronjob/digest]]

- name: cron-job-run-by-hand
  objects: [{run: CronJob/tally, script: "true", spec: {schedule: "0 0 29 2 *"}}]
  then: [[create, job, tally-1, --from=cronjob/tally]]

- name: autoscaler-target
  cause: Autoscaler tide scales Deployment tides, which does not exist.
  root: horizontalpodautoscaler/tide
  mention: [[tides], [not exist, missing, not found]]
  fault: {TARGET: tides}
  twin: {TARGET: tide}
  objects:
    - {run: Deployment/tide, spec: {replicas: 0}}
    - apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      name: tide
      spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: $TARGET}}

- name: blocking-budget
  cause: Budget keystone needs the only pod of Deployment keystone, so no node that has it can be drained.
  root: poddisruptionbudget/keystone
  mention: [[minAvailable], [evict, drain]]
  fault: {RULE: {minAvailable: 1, selector: {matchLabels: {app: keystone}}}}
  twin: {RULE: {maxUnavailable: 1, selector: {matchLabels: {app: keystone}}}}
  objects:
    - run: Deployment/keystone
    - {apiVersion: policy/v1, kind: PodDisruptionBudget, name: keystone, spec: $RULE}

- name: volume-too-small
  cause: Claim crate asks for 5Gi, and the only volume of its class holds 1Gi.
  root: persistentvolumeclaim/crate
  mention: [[1Gi], [5Gi]]
  fault: {SIZE: 5Gi}
  twin: {SIZE: 1Gi}
  objects:
    - apiVersion: v1
      kind: PersistentVolume
      name: $NS
      spec: {storageClassName: $NS, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disks.example.com, volumeHandle: $NS}}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      name: crate
      spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: $SIZE}}}

- name: finalizer
  cause: ConfigMap lease-terms was deleted, and nothing removes its finalizer example.com/notary.
  root: configmap/lease-terms
  mention: [[example.com/notary]]
  fault: {STEP: [delete, configmap/lease-terms, --wait=false]}
  twin: {STEP: null}
  objects: [{apiVersion: v1, kind: ConfigMap, name: lease-terms, metadata: {finalizers: [example.com/notary]}}]
  then: [$STEP]

- name: custom-resource
  cause: Kiln east is not ready, since its controller cannot find burner 4.
  root: kiln/east
  mention: [[burner 4]]
  fault: {REASON: IgnitionFailed}
  twin: {REASON: Suspended}
  objects:
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      name: kilns.scenarios.example.com
      spec:
        group: scenarios.example.com
        scope: Namespaced
        names: {plural: kilns, kind: Kiln}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    - apiVersion: scenarios.example.com/v1
      kind: Kiln
      name: east
      status: {conditions: [{type: Ready, status: "False", reason: $REASON, message: burner 4 is not lit}]}
    - {apiVersion: scenarios.example.com/v1, kind: Kiln, name: odd, status: {conditions: [7, {type: [Ready]}], phase: {}}}
    - {apiVersion: scenarios.example.com/v1, kind: Kiln, name: terse, status: warm}
