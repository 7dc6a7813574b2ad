version: 1
symptom: A node is short of memory, disk or process ids
kinds: [nodes, pods]
steps:
  - tool: diagnose
    args: {kind: nodes, name: $node}
  - tool: get_resource
    args: {kind: nodes, name: $node, field: status.conditions}
  - tool: get_resource
    args: {kind: nodes, name: $node, field: status.allocatable}
  - tool: get_events
    args: {kind: nodes, name: $node}
  - tool: list_resources
    args: {kind: pods, namespace: all, field_selector: spec.nodeName=$node}
  - tool: top_pods
    args: {namespace: all, by: memory}
question: Is the node of $kind/$name under pressure? If so, which pods cause it, and what relieves it?
