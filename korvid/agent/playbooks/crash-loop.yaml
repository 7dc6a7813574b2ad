version: 1
symptom: A container keeps crashing
kinds: [pods, deployments, statefulsets, daemonsets, replicasets, jobs]
steps:
  - tool: diagnose
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: get_logs
    args: {kind: $kind, name: $name, namespace: $namespace, container: $container, previous: true, tail: 40}
  - tool: get_logs
    args: {kind: $kind, name: $name, namespace: $namespace, container: $container, tail: 20}
  - tool: get_events
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: get_resource
    kinds: [pods]
    args: {kind: $kind, name: $name, namespace: $namespace, field: spec.containers}
  - tool: get_resource
    kinds: [deployments, statefulsets, daemonsets, replicasets, jobs]
    args: {kind: $kind, name: $name, namespace: $namespace, field: spec.template.spec}
question: Why does $kind/$name keep crashing, and what is the fix?
