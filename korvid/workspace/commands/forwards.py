"""Port-forwards."""

import re
from functools import partial

from korvid.errors import KorvidError
from korvid.k8s.access import denial
from korvid.k8s.resources import PODS, SERVICES, WORKLOADS
from korvid.nursery.commands import command
from korvid.workspace.dialogs import Field, Form
from korvid.workspace.progress import read_then
from korvid.workspace.views.forwards import Forwards, ForwardsView
from korvid.workspace.workspace import Call, Workspace

_TARGETS = ("containers", *(resource.name for resource in (PODS, SERVICES, *WORKLOADS)))
_RESERVED, _SHIFT = 1024, 8000


def install(workspace: Workspace) -> None:
    workspace.hooks.badges.append(workspace.part(Forwards).badge)


@command("forward", keys=["F"], on=_TARGETS, aliases=["port-forward"], targets=True, needs="create pods/portforward")
def forward(call: Call, ports: str = "") -> None:
    """Forward a local port to this; PORTS is PORT or LOCAL:PORT, and without it a form asks."""
    session, target = call.session, call.target

    async def read() -> dict[int, str]:
        from korvid.k8s.forward import offered_ports

        manifest = await session.cluster.get(target)
        for verb in ("create", "get"):  # kubectl's right, and the one that a WebSocket's GET takes
            name = target.name if target.resource == PODS else ""
            if missing := await denial(session.cluster.api, verb, PODS, target.namespace, name, "portforward"):
                raise KorvidError(missing)
        if target.resource == SERVICES and not manifest["spec"].get("selector"):
            raise KorvidError(f"{target} has no selector, so no pods of its own")
        return offered_ports(manifest)

    def start(offered: dict[int, str], values: dict[str, str]) -> None:
        by_name = {name: number for number, name in offered.items() if name}
        port = by_name.get(values["Port"]) or _port(values["Port"], least=1)
        if target.resource == SERVICES and port not in offered:
            raise KorvidError(f"{target} has no TCP port {port}; it has {', '.join(map(str, offered)) or 'none'}")
        local = _port(values["Local port"], least=0) if values["Local port"] else port + _SHIFT * (port < _RESERVED)
        started = call.workspace.part(Forwards).start(session, target, port, local)
        call.workspace.flash(f"localhost:{started.local_port} leads to {target}:{port}; f lists forwards", "ok")

    def ask(offered: dict[int, str]) -> None:
        if ports:
            local, colon, port = ports.rpartition(":")
            start(offered, {"Port": port, "Local port": local or "0" * bool(colon)})
            return
        names = {str(number): name for number, name in offered.items()}
        usual = f"empty: the same, plus {_SHIFT} if below {_RESERVED}; 0: any free one"
        fields = [
            Field("Port", choices=list(names), free=True, note=lambda text: names.get(text, "")),
            Field("Local port", note=lambda _: usual),
        ]
        call.workspace.open(Form(f"Forward to {target}", fields, partial(start, offered)))

    read_then(session, f"Forward to {target}", read, ask)


def _port(text: str, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not least <= int(text) <= 65535:
        raise KorvidError(f"{text!r} is not a port from {least} to 65535" if text else "which port?")
    return int(text)


@command("forwards", keys=["f"], aliases=["pf", "portforwards"])
def forwards(call: Call) -> None:
    """List the port-forwards, with their state and traffic."""
    if not isinstance(call.pane.view, ForwardsView):
        call.pane.show(ForwardsView(call.session))


@command("stop-forward", keys=["ctrl d"], on=["forwards"], hint="stop")
def stop_forward(call: Call) -> None:
    """Stop this forward, or the marked ones, and close their connections."""
    assert isinstance(call.view, ForwardsView)
    for row in call.view.chosen():
        call.workspace.part(Forwards).stop(int(row.name))
