version: 1
symptom: Names do not resolve
kinds: [pods, deployments, statefulsets, daemonsets, services]
steps:
  - tool: diagnose
    args: {kind: $kind, name: $name, namespace: $namespace}
  - tool: get_logs
    args: {kind: $kind, name: $name, namespace: $namespace, container: $container, tail: 20}
  - tool: list_resources
    args: {kind: services, namespace: $namespace}
  - tool: list_resources
    args: {kind: networkpolicies, namespace: $namespace}
  - tool: list_resources
    args: {kind: pods, namespace: kube-system, selector: k8s-app=kube-dns}
  - tool: list_resources
    args: {kind: endpointslices, namespace: kube-system, selector: k8s-app=kube-dns}
  - tool: get_logs
    args: {kind: service, name: kube-dns, namespace: kube-system, tail: 20}
question: Why do name lookups fail for $kind/$name? Is it a wrong name, a network policy, or the cluster's DNS?
