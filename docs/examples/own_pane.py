"""The TUI with a pane of the host's own, `:images-in-use`: each image, and how many containers run it."""

import collections
from functools import partial

import trio

import korvid
from korvid.plugins.api import Plugin, Row, TableView

plugin = Plugin("inventory", api=1, provides=["panes"])


@plugin.pane("images-in-use", columns=["IMAGE", "CONTAINERS"], keys=["I"])
async def images(view: TableView) -> None:
    """Count the containers that run each image."""
    cluster = view.session.cluster
    while True:  # cancelled when the pane is covered or closed
        pods = await cluster.objects(await cluster.discovery.resolve("pods"), cluster.context.namespace)
        counts = collections.Counter(each["image"] for pod in pods for each in pod["spec"]["containers"])
        view.publish(Row("", image, (image, str(count))) for image, count in counts.items())
        await trio.sleep(5)


if __name__ == "__main__":
    trio.run(partial(korvid.run_tui, "images-in-use", plugins=[plugin]))
