"""`korvid diagnose`: the findings as text or JSON."""

import argparse
import json

from korvid.app import Options, connect
from korvid.diagnose.run import diagnose
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.resources import Ref

HEALTHY, FINDINGS, COULD_NOT_LOOK = 0, 1, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("object", nargs="*", metavar="KIND/NAME", help="only what concerns this object")
    parser.add_argument("-o", "--output", choices=["text", "json"], default="text")


async def run(options: Options, arguments: argparse.Namespace) -> int:
    async with connect(options, interactive=True) as cluster:
        namespaces = (cluster.context.namespace,) if options.namespaces is None else options.namespaces
        ref = await _object(cluster, "/".join(arguments.object), namespaces) if arguments.object else None
        report = await diagnose(cluster, namespaces, ref)
    print(json.dumps(report.to_json(), indent=2) if arguments.output == "json" else report.to_text())
    return FINDINGS if report.problems else COULD_NOT_LOOK if report.blind else HEALTHY


async def _object(cluster: Cluster, text: str, namespaces: tuple[str, ...]) -> Ref:
    kind, _, name = text.partition("/")
    if not kind or not name or "/" in name:
        raise KorvidError(f"{text!r} is not one KIND/NAME, such as deploy/web")
    resource = await cluster.discovery.resolve(kind)
    if resource.namespaced and len(namespaces) != 1:
        raise KorvidError(f"{text} needs one namespace: use -n")
    return Ref(resource, namespaces[0] if resource.namespaced else "", name)
