version: 1
symptom: A pod or a volume claim stays Pending
kinds: [pods, deployments, statefulsets, daemonsets, replicasets, jobs, persistentvolumeclaims]
steps:
  - tool: diagnose
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: get_events
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: get_resource
    args: {kind: $kind, name: $name, namespace: $namespace, field: spec}
  - tool: list_resources
    args: {kind: nodes}
  - tool: list_resources
    args: {kind: persistentvolumeclaims, namespace: $namespace, status: unhealthy}
  - tool: list_resources
    args: {kind: resourcequotas, namespace: $namespace}
question: What keeps $kind/$name from starting, and what is the smallest change that lets it?
