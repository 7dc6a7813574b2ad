"""The one place that wires things together."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import trio

from korvid.config.settings import Config, load_config
from korvid.k8s.cluster import Cluster, running
from korvid.k8s.kubeconfig import Context, Kubeconfig, load_kubeconfig
from korvid.nursery.commands import Spec
from korvid.nursery.supervise import plain_errors
from korvid.nursery.threads import in_thread
from korvid.workspace.address import Address
from korvid.workspace.layout import Layout
from korvid.workspace.terminal import Tty
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from korvid.plugins.api import Plugin
    from korvid.ui.screen import Screen

# Features load once the first rows are on screen, or after this long.
_FEATURES_WITHIN = 0.8


@attrs.frozen
class Options:
    """What the command line, or an embedding program, chooses."""

    view: str = ""
    namespaces: tuple[str, ...] | None = None  # None: the context's. Empty: all
    context: str = ""
    kubeconfig: Path | None = None
    as_user: str = ""
    as_groups: tuple[str, ...] = ()
    config: Path | None = None
    readonly: bool = False
    skip_approvals: bool = False
    demo: bool = False

    def impersonate(self, context: Context) -> Context:
        return context.impersonating(self.as_user, self.as_groups) if self.as_user else context

    def load_config(self) -> Config:
        return attrs.evolve(load_config(self.config), readonly=self.readonly, skip_approvals=self.skip_approvals)

    @contextlib.asynccontextmanager
    async def open_kubeconfig(self) -> AsyncIterator[Kubeconfig]:
        if self.demo:
            from korvid.sim.launch import simulated

            async with simulated() as path:
                yield load_kubeconfig(path)
        else:
            yield load_kubeconfig(*filter(None, [self.kubeconfig]))


@contextlib.asynccontextmanager
async def connect(options: Options, *, interactive: bool = False) -> AsyncIterator[Cluster]:
    """One cluster with no workspace. With `interactive`, a credential plugin may use this process's terminal."""
    async with (
        options.open_kubeconfig() as kubeconfig,
        running(Cluster(options.impersonate(kubeconfig.context(options.context)))) as cluster,
    ):
        if interactive and os.isatty(0):
            await cluster.api.credentials.sign_in(contextlib.nullcontext())
        yield cluster


@contextlib.asynccontextmanager
async def open_workspace(
    options: Options, *, interactive: bool = False, idle: bool = False
) -> AsyncIterator[Workspace]:
    """A running workspace with the pod list in its one pane. It has no commands until `install_features`.

    With `idle`, the list is not loaded.
    """
    config = options.load_config()
    async with options.open_kubeconfig() as kubeconfig:
        workspace = Workspace(config, kubeconfig, options.impersonate)
        pane = workspace.new_pane(kubeconfig.context(options.context).name, options.namespaces)
        workspace.layout = Layout(pane)
        if interactive and os.isatty(0):
            await pane.session.cluster.api.credentials.sign_in(contextlib.nullcontext())
        pane.session.favorite(pane.namespaces)
        pods = ResourceView(pane.session, Address("pods", pane.namespaces))
        if options.view or idle:
            pane.history.append(pods)  # a stand-in, never run
        else:
            pane.show(pods)
        with plain_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(workspace.run)
                yield workspace
                nursery.cancel_scope.cancel()


async def install_features(workspace: Workspace, options: Options, plugins: "Sequence[Plugin]" = ()) -> None:
    """Load every command and hook, and open the view that was asked for."""
    from korvid.agent import commands as agent
    from korvid.plugins.install import install as install_plugins
    from korvid.workspace import commands

    commands.install(workspace)
    workspace.commands.add_module(agent)
    agent.install(workspace)
    install_plugins(workspace, plugins)
    workspace.warnings += workspace.keymap.problems
    pane, pods = workspace.pane, workspace.pane.view
    assert isinstance(pods, ResourceView)
    pods.extend()
    if options.view:
        await workspace.bus.call(workspace.parse(options.view))
        if pane.view is pods:
            pane.restart()
        elif pods in pane.history:
            pane.history.remove(pods)
    if count := len(workspace.warnings):
        workspace.flash(workspace.warnings[0] + (f" (:warnings lists all {count})" if count > 1 else ""), "warn")
    workspace.redraw.fire()


async def run_screen(
    options: Options,
    device: Tty,
    plugins: "Sequence[Plugin]" = (),
    commands: Sequence[Spec] = (),
    *,
    task_status: "trio.TaskStatus[tuple[Workspace, Screen]]" = trio.TASK_STATUS_IGNORED,
) -> None:
    """The TUI, until the user quits. It reports itself started once it takes commands."""
    async with open_workspace(options, interactive=True) as workspace, trio.open_nursery() as nursery:
        workspace.on_screen = True
        for spec in commands:
            workspace.commands.add(spec)
        screen = await in_thread(_load_screen, workspace, device)

        async def finish_starting() -> None:
            with trio.move_on_after(0 if options.view else _FEATURES_WITHIN):
                await screen.has_content.wait()
            await install_features(workspace, options, plugins)
            if not options.view and options.namespaces is None:
                for hook in workspace.hooks.on_start:
                    hook()
            task_status.started((workspace, screen))

        nursery.start_soon(screen.run, finish_starting)
        try:
            await workspace.quitting.wait()
        finally:
            for hook in workspace.hooks.on_quit:
                hook()
        nursery.cancel_scope.cancel()


def _load_screen(workspace: Workspace, device: Tty) -> "Screen":
    """In a thread, so that the first request is under way while urwid is imported."""
    from korvid.ui.abilities import detect
    from korvid.ui.screen import Screen

    return Screen(workspace, device, detect(device.output))


async def plain_view(options: Options) -> tuple[list[str], list[str]]:
    """A view once, as text, for where nothing can be drawn: its lines, and what could not be read."""
    async with open_workspace(options, interactive=True) as workspace:
        await install_features(workspace, options)
        while not (view := workspace.pane.view).settled and not view.error:
            with trio.move_on_after(0.1):
                await workspace.redraw.wait()
        if view.error:
            raise view.error
        return view.export(), [*workspace.warnings, *view.missing()]
