"""The backends of one open context."""

from korvid.config.settings import Settings
from korvid.k8s.cluster import Cluster
from korvid.observe.loki import Loki
from korvid.observe.prometheus import Prometheus
from korvid.observe.settings import read_observability


class Connectors:
    def __init__(self, settings: Settings) -> None:
        found, ca_bundle = read_observability(settings.observability), settings.network.ca_bundle
        self.prometheus = Prometheus(found.prometheus, ca_bundle) if found.prometheus else None
        self.loki = Loki(found.loki, ca_bundle) if found.loki else None
        self.warnings = found.warnings


def connectors(cluster: Cluster, settings: Settings) -> Connectors:
    """The screen and the agent get the same ones, so that `max_concurrency` bounds them together."""
    shared: Connectors = cluster.parts.setdefault(Connectors, Connectors(settings))
    return shared
