"""`korvid doctor`: what korvid sees of the cluster, the terminal and its own settings."""

import argparse
import contextlib
import os

from korvid.app import Options, install_features, open_workspace
from korvid.errors import KorvidError
from korvid.files import config_dir
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import ApiError
from korvid.k8s.tls import proxy_url
from korvid.plugins.survey import for_doctor
from korvid.text.lines import printable
from korvid.text.redact import redact
from korvid.ui.abilities import detect
from korvid.ui.palette import theme_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def _say(label: str, text: str) -> None:
    for line in redact(text).splitlines():
        print(f"{label:<12}{printable(line)}", flush=True)


async def run(options: Options, arguments: argparse.Namespace) -> int:
    _say("terminal", f"{detect(2)}{'' if os.isatty(1) else ' (output is not a terminal)'}")
    path = options.config or config_dir() / "config.yaml"
    _say("config", f"{path}{'' if path.exists() else ' (not there; defaults apply)'}")
    problems = []
    try:
        async with open_workspace(options, interactive=True, idle=True) as workspace:
            await install_features(workspace, Options())
            session = workspace.pane.session
            problems = [*workspace.warnings, *theme_problems(session.settings.theme)]
            known = workspace.kubeconfig.contexts
            problems += [f"contexts.{name}: no such context" for name in workspace.config.contexts if name not in known]
            notes, ignored = for_doctor(session)
            problems += ignored
            for label, text in (*workspace.hooks.notes, *notes):
                _say(label, text)
            _say("kubeconfig", ", ".join(map(str, workspace.kubeconfig.files)) or "the pod's service account")
            guards = [", protected"] * session.protected + [", read-only"] * session.settings.readonly
            _say("context", f"{session.name} (namespace {session.cluster.context.namespace}{''.join(guards)})")
            await _examine(session.cluster)
    except KorvidError as error:
        problems.append(str(error))
    for problem in problems:
        _say("problem", problem)
    return 1 if problems else 0


async def _examine(cluster: Cluster) -> None:
    proxy = proxy_url(cluster.context)
    _say("server", cluster.context.server + (f" through {proxy}" if proxy else ""))
    _say("version", (await cluster.api.get("/version"))["gitVersion"])
    identity = f"{cluster.context.identity} (as the kubeconfig names it)"
    with contextlib.suppress(ApiError):  # a server before 1.28 cannot say
        user = (await cluster.api.review("SelfSubjectReview", {}))["userInfo"]
        identity = f"{user['username']} (groups: {', '.join(user.get('groups') or [])})"
    _say("identity", identity)
    await cluster.discovery.refresh()
    silent = cluster.discovery.unavailable
    _say("kinds", f"{len(cluster.discovery.known)}" + (f"; not answering: {', '.join(silent)}" if silent else ""))
