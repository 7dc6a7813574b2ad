"""`korvid monitor`: one JSON line a review."""

import argparse
import json

import trio

from korvid.agent.conversation import Conversation
from korvid.agent.monitor import Monitor
from korvid.agent.scope import open_scope
from korvid.app import Options, open_workspace

_EXIT_CODES = {"healthy": 0, "warning": 1, "critical": 1, "error": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="one review; exit 0 healthy, 1 not, 2 could not review")


async def run(options: Options, arguments: argparse.Namespace) -> int:
    async with open_workspace(options, interactive=True, idle=True) as workspace:
        session = workspace.pane.session
        scope = open_scope(session.cluster, workspace.config, workspace.kubeconfig, options.namespaces)
        consult = Conversation(scope).consult if scope.settings.agent.provider else None
        monitor = Monitor(scope, consult, options.namespaces or ())
        while True:
            review = await monitor.review()
            print(json.dumps(review.to_json(session.name)), flush=True)
            if arguments.once:
                return _EXIT_CODES[review.status]
            await trio.sleep(scope.settings.agent.monitor.interval)
