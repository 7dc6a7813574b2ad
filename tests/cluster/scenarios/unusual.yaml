# Less common faults. Model-labelled; __init__.py has the format.
- name: admission-policy
  cause: A ValidatingAdmissionPolicy refuses the pods of Deployment stall, which lack a cost-centre label.
  root: deployment/stall
  mention: [[cost-centre]]
  objects:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      name: $NS
      spec:
        matchConstraints:
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
          resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
        validations: [{expression: "'cost-centre' in object.metadata.labels", message: every pod needs a cost-centre}]
    - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, name: $NS, spec: {policyName: $NS, validationActions: [Deny]}}
    - run: Deployment/stall

- name: service-protocol
  cause: Service tally-feed is for UDP, while its pods take TCP on that port.
  root: service/tally-feed
  mention: [[UDP]]
  fault: {PROTOCOL: UDP}
  twin: {PROTOCOL: TCP}
  objects:
    - {run: Deployment/tally-feed, script: exec httpd -f -p 8080, container: {ports: [{containerPort: 8080}]}}
    - {service: tally-feed, ports: [{port: 80, targetPort: 8080, protocol: $PROTOCOL}]}

- name: forbidden-sysctl
  cause: Pod tuner sets the sysctl kernel.msgmax, which the kubelet does not allow.
  root: pod/tuner
  mention: [[kernel.msgmax]]
  objects: [{run: Pod/tuner, pod: {securityContext: {sysctls: [{name: kernel.msgmax, value: "65536"}]}}}]

- name: projected-key
  cause: Deployment notary projects key chain.pem of Secret papers, which has no such key.
  root: deployment/notary
  mention: [[chain.pem], [papers]]
  objects:
    - {apiVersion: v1, kind: Secret, name: papers, stringData: {leaf.pem: placeholder}}
    - run: Deployment/notary
      container: {volumeMounts: [{name: all, mountPath: /all}]}
      pod: {volumes: [{name: all, projected: {sources: [{secret: {name: papers, items: [{key: chain.pem, path: chain}]}}]}}]}

- name: read-only-root
  cause: Deployment diary writes /tmp/diary.pid on a read-only root file system.
  root: deployment/diary
  mention: [[read-only, readOnlyRootFilesystem]]
  fault: {LOCKED: true}
  twin: {LOCKED: false}
  objects:
    - {run: Deployment/diary, script: "echo 1 > /tmp/diary.pid && exec sleep 86400", container: {securityContext: {readOnlyRootFilesystem: $LOCKED}}}

- name: probe-port-name
  cause: The readiness probe of Deployment booth names port admin, which the container does not have.
  root: deployment/booth
  mention: [[admin], [readiness]]
  objects:
    - run: Deployment/booth
      script: exec httpd -f -p 8080
      container: {ports: [{name: web, containerPort: 8080}], readinessProbe: {tcpSocket: {port: admin}}}

- name: extended-resource
  cause: Job fit asks for two example.com/tensor devices, which no node has.
  root: job/fit
  mention: [[example.com/tensor]]
  objects: [{run: Job/fit, container: {resources: {limits: {example.com/tensor: "2"}}}}]

- name: spread-over-zones
  cause: Deployment rota must spread over zones, and the nodes have no zone label.
  root: deployment/rota
  mention: [[topology.kubernetes.io/zone]]
  fault: {OTHERWISE: DoNotSchedule}
  twin: {OTHERWISE: ScheduleAnyway}
  objects:
    - run: Deployment/rota
      pod:
        topologySpreadConstraints:
          - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: $OTHERWISE, labelSelector: {matchLabels: {app: rota}}}

- name: stateful-claim-quota
  cause: StatefulSet silo cannot create its claim, since ResourceQuota shelf allows none.
  root: statefulset/silo
  mention: [[shelf], [persistentvolumeclaims, claim]]
  objects:
    - {apiVersion: v1, kind: ResourceQuota, name: shelf, spec: {hard: {persistentvolumeclaims: "0"}}}
    - run: StatefulSet/silo
      spec:
        replicas: 0
        volumeClaimTemplates: [{metadata: {name: grain}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  then:
    - [wait, "--for=jsonpath={.status.hard}", resourcequota/shelf, --timeout=120s]
    - [scale, statefulset/silo, --replicas=1]

- name: wrong-service-port
  cause: Deployment caller uses port 8080 of Service answers, which offers 80.
  root: deployment/caller
  mention: [["8080"], [answers]]
  objects:
    - {run: Deployment/answers, script: exec httpd -f -p 8080}
    - service: answers
    - {run: Deployment/caller, script: 'echo "Error: connect ETIMEDOUT answers:8080"; echo "    at TCPConnectWrap.afterConnect (net.js:1159:16)"; exit 1'}

- name: quiet-crash
  cause: Deployment mill ends with code 64 after saying that workers=0 makes no sense.
  root: deployment/mill
  mention: [[workers=0]]
  objects:
    - {run: Deployment/mill, script: 'echo "loaded error pages"; echo "workers=0 makes no sense"; exit 64'}

- name: host-path
  cause: DaemonSet collector mounts the host folder /srv/absent-journal, which does not exist.
  root: daemonset/collector
  mention: [[/srv/absent-journal]]
  objects:
    - run: DaemonSet/collector
      container: {volumeMounts: [{name: journal, mountPath: /journal, readOnly: true}]}
      pod: {volumes: [{name: journal, hostPath: {path: /srv/absent-journal, type: Directory}}]}
