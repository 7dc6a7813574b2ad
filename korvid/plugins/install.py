"""Attaching plugins and the user's own set-up to a workspace."""

from collections.abc import Sequence

from korvid.nursery.commands import ANYONE, command
from korvid.nursery.threads import in_thread
from korvid.plugins import loader, shortcuts
from korvid.plugins.api import Plugin
from korvid.plugins.setup import Setup, names_view
from korvid.text.patterns import Pattern
from korvid.workspace.views.resources import Extension, ResourceView
from korvid.workspace.workspace import Call, Workspace


@command("plugins", origins=ANYONE)
def plugins(call: Call) -> None:
    """List the plugins, hotkeys, aliases and views, with what was not taken and why."""
    from korvid.plugins.survey import PluginsView

    call.pane.show(PluginsView(call.session))


def install(workspace: Workspace, hosted: Sequence[Plugin] = ()) -> None:
    """Last of all features, since it makes the key map."""
    workspace.commands.add(plugins)
    workspace.commands.add_module(shortcuts)
    loader.load(workspace, hosted)
    workspace.hooks.extensions.append(_arrange)
    workspace.keymap = shortcuts.UserKeymap(workspace)
    built_in, followed = dict(workspace.hooks.aliases), None

    def follow_the_context(_: object = None) -> None:
        nonlocal followed
        if (session := workspace.pane.session) is not followed:
            followed, setup = session, session.part(Setup)
            workspace.hooks.aliases = built_in | {word: setup.expand(word) for word in setup.aliases.entries}
            session.start(lambda: _report(workspace, setup))
            if "cannot be read" in (mark := workspace.config.k9s_mark(session.name)):
                workspace.warnings.append(mark)

    follow_the_context()
    workspace.hooks.keys.append(follow_the_context)


async def _report(workspace: Workspace, setup: Setup) -> None:
    """Reads the plugins' files, which may be many, off the start-up path."""
    sections = await in_thread(setup.sections)
    problems = [
        f"{source}: {section.what} {name}: {problem}" if name else problem
        for section in sections
        for source, name, problem in section.problems
    ]
    if new := [problem for problem in problems if problem not in workspace.warnings]:
        workspace.warnings += new
        workspace.flash(f"{new[0]} (:plugins has more)", "warn")
    workspace.redraw.fire()


def _arrange(view: ResourceView) -> Extension | None:
    """Of the entries for this kind: config.yaml's before k9s's, then one for this namespace before one for any."""
    views, scope = view.session.part(Setup).views, ",".join(view.namespaces) or "all"
    fitting = [
        (views.sources[key] == Setup.NATIVE, "@" in key, place, settings)
        for place, (key, settings) in enumerate(views.entries.items())
        if names_view(view.session, key.partition("@")[0], view.tags)
        and ("@" not in key or Pattern(key.partition("@")[2]).matches(scope))
    ]
    if not fitting:
        return None
    from korvid.plugins.columns import Arranged

    return Arranged(view, max(fitting)[-1])
