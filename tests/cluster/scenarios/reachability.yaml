# Calls that cannot get through, and pods that are held back. Model-labelled; __init__.py has the format.
- name: policy-denies-ingress
  cause: NetworkPolicy guard admits only app=auditor to the pods of Service vault, which Deployment teller calls.
  root: deployment/teller
  mention: [[NetworkPolicy guard], [in to the pods of Service vault]]
  fault: {SCRIPT: &times-out 'echo "dial tcp vault:80: i/o timeout"; exit 1', POLICY: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: auditor}}}]}]}}
  twin: {SCRIPT: exec sleep 86400, POLICY: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: teller}}}]}]}}
  objects: &guarded
    - {run: Deployment/vault, container: {ports: [{name: web, containerPort: 8080}]}}
    - service: vault
    - {run: Deployment/teller, script: $SCRIPT}
    - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: guard, spec: $POLICY}

- name: policy-opens-the-service-port
  cause: NetworkPolicy guard lets port 80 out, while the pods behind Service vault listen on 8080.
  root: deployment/teller
  mention: [[NetworkPolicy guard], [out to Service vault], ["8080"]]
  fault: {SCRIPT: *times-out, POLICY: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 80}]}]}}
  objects: *guarded

- name: policy-denies-lookups
  cause: NetworkPolicy guard lets only port 443 out, so Deployment teller resolves no name.
  root: deployment/teller
  mention: [[NetworkPolicy guard], [DNS]]
  fault:
    SCRIPT: 'echo "lookup pay.example.com: i/o timeout"; exit 1'
    POLICY: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 443}]}]}
  objects: *guarded

- name: governing-service
  cause: StatefulSet quorum cannot resolve its peers because its Service, members, does not exist.
  root: statefulset/quorum
  mention: [[no Service members]]
  objects:
    - {run: StatefulSet/quorum, script: 'echo "could not resolve host: quorum-1.members"; exit 1', spec: {serviceName: members}}

- name: certificate-keys
  cause: TLS Secret door-tls holds cert.pem where Ingress door needs tls.crt.
  root: ingress/door
  mention: [[door-tls], [tls.crt], [cert.pem]]
  fault: {DATA: {cert.pem: not-real, tls.key: not-real}}
  twin: {DATA: {tls.crt: not-real, tls.key: not-real}}
  objects:
    - {apiVersion: networking.k8s.io/v1, kind: IngressClass, name: $NS, spec: {controller: example.com/edge}}
    - {apiVersion: v1, kind: Secret, name: door-tls, stringData: $DATA}
    - {apiVersion: v1, kind: Service, name: hall, spec: {type: ExternalName, externalName: hall.example.com}}
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      name: door
      spec: {ingressClassName: $NS, tls: [{secretName: door-tls}], defaultBackend: {service: {name: hall, port: {number: 80}}}}

- name: scheduling-gate
  cause: Nothing lifts scheduling gate example.com/budget from the pod of Deployment kiln.
  root: deployment/kiln
  mention: [[example.com/budget]]
  objects:
    - {run: Deployment/kiln, pod: {schedulingGates: [{name: example.com/budget}]}}

- name: policy-allows
  cause: Deployment teller times out on Service vault, and NetworkPolicy guard allows that call both ways.
  root: deployment/teller
  mention: [[timeout]]
  fault:
    SCRIPT: *times-out
    POLICY:
      podSelector: {}
      ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}], ports: [{port: web}]}]
      egress: [{to: [{podSelector: {matchLabels: {app: vault}}}], ports: [{port: 8000, endPort: 9000}]}]
  objects: *guarded
