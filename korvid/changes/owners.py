"""Who would undo a change made by hand."""

import contextlib
from collections.abc import Iterator

from korvid.changes.change import Effect
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.nested import dig
from korvid.k8s.resources import Ref, Resource

_AUTOSCALERS = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")


def controller_of(manifest: Manifest) -> Manifest | None:
    return next((each for each in dig(manifest, "metadata", "ownerReferences") or [] if each.get("controller")), None)


def owner_warnings(manifest: Manifest, *, deleting: bool) -> Iterator[str]:
    marks = (dig(manifest, "metadata", "labels") or {}) | (dig(manifest, "metadata", "annotations") or {})
    undo = "make it again" if deleting else "revert this"
    if owner := controller_of(manifest):
        yield f"{owner['kind']} {owner['name']} controls it and may {undo}"
    elif release := marks.get("meta.helm.sh/release-name"):
        yield f"Helm release {release} owns it; the next upgrade may {undo}"
    elif marks.get("app.kubernetes.io/managed-by") == "Helm":
        yield f"Helm owns it; the next upgrade may {undo}"
    if application := marks.get("argocd.argoproj.io/tracking-id") or marks.get("argocd.argoproj.io/instance"):
        yield f"Argo CD application {application.partition(':')[0]} manages it and may {undo}"
    if flux := marks.get("kustomize.toolkit.fluxcd.io/name") or marks.get("helm.toolkit.fluxcd.io/name"):
        yield f"Flux ({flux}) manages it and may {undo}"
    if deleting and (finalizers := dig(manifest, "metadata", "finalizers")):
        yield f"it stays until its finalizers are done: {', '.join(finalizers)}"


async def autoscaler_warnings(cluster: Cluster, ref: Ref, effect: Effect) -> list[str]:
    warnings = []
    before, after = (dig(side, "spec", "replicas") or 0 for side in (effect.before, effect.after))
    if effect.before and effect.after and before != after:
        with contextlib.suppress(KorvidError):  # only a warning
            for each in await cluster.objects(_AUTOSCALERS, ref.namespace):
                spec = each["spec"]
                if (spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"]) == (ref.resource.kind, ref.name):
                    limits = f"{spec.get('minReplicas', 1)} to {spec['maxReplicas']}"
                    warnings.append(f"HorizontalPodAutoscaler {each['metadata']['name']} sets its replicas ({limits})")
    return warnings
