import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from korvid.k8s.details import Involved
from korvid.k8s.events import Event, Timeline
from korvid.k8s.ownership import references

SPEC = yaml.safe_load("""
serviceAccountName: runner
imagePullSecrets: [{name: registry}]
volumes:
- {name: a, configMap: {name: conf, items: [{key: app.ini, path: x}]}}
- {name: b, secret: {secretName: cert, optional: true}}
- {name: c, projected: {sources: [{secret: {name: token}}, {downwardAPI: {}}]}}
- {name: d, persistentVolumeClaim: {claimName: data}}
- {name: e, csi: {driver: x, nodePublishSecretRef: {name: vault}}}
initContainers: [{name: init, envFrom: [{configMapRef: {name: env}}]}]
containers: [{name: app, env: [{name: A, value: b}, {name: DB, valueFrom: {secretKeyRef: {name: db, key: url}}}]}]
""")


@pytest.mark.parametrize(
    "manifest",
    [
        {"kind": "Pod", "spec": SPEC},
        {"kind": "Rollout", "spec": {"template": {"spec": SPEC}}},
        {"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": {"spec": SPEC}}}}},
    ],
)
def test_every_way_of_naming_an_object(manifest):
    assert [(r.resource.kind, r.name, r.how, r.optional, r.keys, r.container) for r in references(manifest)] == [
        ("ConfigMap", "conf", "volume a", False, ("app.ini",), ""),
        ("Secret", "cert", "volume b", True, (), ""),
        ("Secret", "token", "volume c", False, (), ""),
        ("PersistentVolumeClaim", "data", "volume d", False, (), ""),
        ("Secret", "vault", "volume e", False, (), ""),
        ("ConfigMap", "env", "envFrom", False, (), "init"),
        ("Secret", "db", "env DB", False, ("url",), "app"),
        ("Secret", "registry", "image pull", False, (), ""),
        ("ServiceAccount", "runner", "service account", False, (), ""),
    ]


_FIELDS = st.sampled_from(["template", "spec", "containers", "volumes", "secret", "name", "items", "key", "env", "tls"])
_ANYTHING = st.recursive(
    st.none() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_FIELDS, inner, max_size=4),
)


@given(st.sampled_from(["Pod", "Ingress", "Widget"]), st.dictionaries(_FIELDS, _ANYTHING))
def test_a_custom_kind_may_hold_anything(kind, spec):
    assert all(each.name for each in references({"kind": kind, "spec": {"containers": [{}]} | spec}))


def test_the_timeline_spreads_repeats_and_keeps_to_the_hour():
    def warning(count, first, last):
        return Event("", "", Involved(), "Warning", "", "", count, now - first * 60, now - last * 60)

    now, timeline = 6_000_030, Timeline()
    for event in (warning(120, 119, 0), warning(5, 2, 2), warning(9, 70, 61), warning(7, 30, 10)):
        timeline.add(event)
    timeline.add(warning(7, 30, 10), -1)
    assert timeline.last_hour(now) == [1] * 57 + [6, 1, 1]
