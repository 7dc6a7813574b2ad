"""Asking the server what this identity may do."""

from korvid.k8s.api import Api
from korvid.k8s.errors import missing_permission
from korvid.k8s.resources import Resource


async def denial(api: Api, verb: str, resource: Resource, namespace: str = "", name: str = "", part: str = "") -> str:
    """Empty if it may; else "missing permission: ...". `part` is a subresource."""
    namespace = namespace if resource.namespaced else ""
    attributes = {"verb": verb, "group": resource.group, "resource": resource.plural, "subresource": part}
    spec = {"resourceAttributes": attributes | {"namespace": namespace, "name": name}}
    if (await api.review("SelfSubjectAccessReview", spec)).get("allowed"):
        return ""
    return missing_permission(verb, f"{resource.plural}/{part}".rstrip("/"), namespace)
