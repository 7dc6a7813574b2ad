# An identity for the agent's reads: it can see what a diagnosis needs, no Secret, and change nothing.
# Apply this, then set `agent.impersonate: korvid-agent`. Add rules for the custom kinds that it should see.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: korvid-agent
rules:
  # Named one by one: a wildcard here would grant secrets, and also pods/exec and nodes/proxy, which `get` opens.
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - events
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - pods/log
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [get, list, watch]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - coordination.k8s.io
      - discovery.k8s.io
      - events.k8s.io
      - metrics.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - scheduling.k8s.io
      - storage.k8s.io
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: korvid-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: korvid-agent
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: korvid-agent
