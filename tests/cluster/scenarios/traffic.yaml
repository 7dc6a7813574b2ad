# Services, Ingresses, Gateways, webhooks and API services. Model-labelled; __init__.py has the format.
- name: target-port
  cause: Service counter sends to port 9090, while its pods listen on 8080.
  root: service/counter
  mention: [["9090"], ["8080"]]
  fault: {TARGET: 9090}
  twin: {TARGET: web}
  objects:
    - {run: Deployment/counter, script: exec httpd -f -p 8080, container: {ports: [{name: web, containerPort: 8080}]}}
    - {service: counter, ports: [{port: 80, targetPort: $TARGET}]}

- name: crashing-dependency
  cause: Deployment porch fails because Deployment pantry, which it calls, crashes on a corrupt index.
  root: deployment/pantry
  mention: [[corrupt], [porch]]
  objects:
    - {run: Deployment/pantry, script: 'echo "panic: index 12 is corrupt"; exit 2', container: {readinessProbe: {tcpSocket: {port: 8080}}}}
    - service: pantry
    - {run: Deployment/porch, script: "echo \"{\\\"level\\\":\\\"error\\\",\\\"msg\\\":\\\"cannot connect\\\",\\\"to\\\":\\\"pantry:80\\\"}\"; exit 1"}

- name: ingress-backend
  cause: Ingress front sends to Service catalogue, and the Service is called catalog.
  root: ingress/front
  mention: [[catalogue], [not exist, missing, not found]]
  fault: {SERVICE: catalogue, PORT: 80, CLASS: $NS, TLS: null}
  twin: {SERVICE: catalog, PORT: 80, CLASS: $NS, TLS: [{secretName: front-tls}]}
  objects: &ingress
    - {apiVersion: networking.k8s.io/v1, kind: IngressClass, name: $NS, spec: {controller: example.com/edge}}
    - {apiVersion: v1, kind: Secret, name: front-tls, stringData: {tls.crt: not-a-real-one, tls.key: not-a-real-key}}
    - &catalog {apiVersion: v1, kind: Service, name: catalog, spec: {ports: [{port: 80}]}}
    - &endpoints
      apiVersion: discovery.k8s.io/v1
      kind: EndpointSlice
      name: catalog
      metadata: {labels: {kubernetes.io/service-name: catalog}}
      addressType: IPv4
      endpoints: [{addresses: [192.0.2.10]}]
    - apiVersion: networking.k8s.io/v1
      kind: Ingress
      name: front
      spec:
        ingressClassName: $CLASS
        tls: $TLS
        rules:
          - host: shop.example.com
            http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: $SERVICE, port: {number: $PORT}}}}]}

- name: ingress-port
  cause: Ingress front sends to port 8443 of Service catalog, which offers 80.
  root: ingress/front
  mention: [["8443"]]
  fault: {SERVICE: catalog, PORT: 8443, CLASS: $NS, TLS: null}
  objects: *ingress

- name: ingress-class
  cause: Ingress front names IngressClass outer, which does not exist.
  root: ingress/front
  mention: [[outer], [class]]
  fault: {SERVICE: catalog, PORT: 80, CLASS: outer, TLS: null}
  objects: *ingress

- name: ingress-certificate
  cause: Ingress front names TLS Secret shop-tls, which does not exist.
  root: ingress/front
  mention: [[shop-tls]]
  fault: {SERVICE: catalog, PORT: 80, CLASS: $NS, TLS: [{secretName: shop-tls}]}
  objects: *ingress

- name: route-backend
  cause: HTTPRoute aisle sends to Service shelves, which does not exist.
  root: httproute/aisle
  mention: [[shelves]]
  fault: {SERVICE: shelves}
  twin: {SERVICE: catalog}
  objects:
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      name: httproutes.gateway.networking.k8s.io
      metadata: {annotations: {api-approved.kubernetes.io: "unapproved, a stand-in with no schema"}}
      spec:
        group: gateway.networking.k8s.io
        scope: Namespaced
        names: {plural: httproutes, kind: HTTPRoute}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    - *catalog
    - *endpoints
    - {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, name: aisle, spec: {rules: [{backendRefs: [{name: $SERVICE, port: 80}]}]}}

- name: dead-webhook
  cause: Deployment intake gets no pods because the Service of webhook vet.example.com does not exist.
  root: validatingwebhookconfiguration/$NS
  mention: [[vet.example.com], [intake]]
  objects:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      name: $NS
      webhooks:
        - name: vet.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {service: {namespace: $NS, name: vet}}
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
          rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    - run: Deployment/intake

- name: dead-api-service
  cause: API v1.gauges.example.com is unavailable because its Service gauge-server does not exist.
  root: apiservice/v1.gauges.example.com
  mention: [[gauge-server]]
  objects:
    - apiVersion: apiregistration.k8s.io/v1
      kind: APIService
      name: v1.gauges.example.com
      spec: {group: gauges.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, service: {namespace: $NS, name: gauge-server}}
