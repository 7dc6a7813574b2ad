version: 1
symptom: Requests fail with 5xx errors
kinds: [services, deployments, statefulsets, daemonsets]
steps:
  - tool: diagnose
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: list_resources
    args: {kind: pods, namespace: $namespace, selector: $selector}
  - tool: list_resources
    kinds: [services]
    args: {kind: endpointslices, namespace: $namespace, selector: kubernetes.io/service-name=$name}
  - tool: query_metrics
    args: {signal: error_rate, namespace: $namespace, workload: $name}
  - tool: query_metrics
    args: {signal: latency_p95, namespace: $namespace, workload: $name}
  - tool: get_logs
    args: {kind: $kind, name: $name, namespace: $namespace, tail: 40}
  - tool: search_logs
    args: {namespace: $namespace, workload: $name, contains: error, limit: 30}
  - tool: get_events
    args: {namespace: $namespace, warnings_only: true, minutes: 60}
question: Why do requests to $kind/$name fail with 5xx? Is the fault its own, or in something that it calls?
