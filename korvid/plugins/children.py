"""Running other programs as the same user on the same context, whatever happens to the user's kubeconfig."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.kubeconfig import is_set
from korvid.nursery.supervise import plain_errors
from korvid.text.redact import redact
from korvid.workspace.session import Session
from korvid.workspace.workspace import Workspace

Pipeline = Sequence[Sequence[str]]
# Each would win over the kubeconfig.
_OVERRIDES = ("HELM_KUBE", "HELM_NAMESPACE", "KUBERNETES_MASTER")
_KEPT_OUTPUT = 4000
# The user's Ctrl-C, or a pager that was left early.
_ENDED_BY_USER = {code for number in (signal.SIGINT, signal.SIGPIPE) for code in (-number, 128 + number)}


class _Kubeconfigs:
    """They last as long as korvid: a program that was left running must never find another file at its path."""

    def __init__(self, workspace: Workspace) -> None:
        self._paths: dict[str, str] = {}
        self._open = contextlib.ExitStack()
        workspace.tasks.start(self._keep, workspace.report)

    async def _keep(self) -> None:
        with self._open:
            await trio.sleep_forever()

    def path_of(self, text: str) -> str:
        if text not in self._paths:
            file: IO[str]
            if sys.platform == "linux":  # in memory alone
                # Not memfd_create, which some builds of Python lack. The file has no name, so nothing can outlive us.
                file = self._open.enter_context(tempfile.TemporaryFile("w", dir="/dev/shm"))  # noqa: SIM115
                self._paths[text] = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            else:
                file = self._open.enter_context(tempfile.NamedTemporaryFile("w", prefix="korvid-"))  # noqa: SIM115
                self._paths[text] = file.name
            file.write(text)
            file.flush()
        return self._paths[text]


async def _kubeconfig(cluster: Cluster) -> str:
    context, user = cluster.context, dict(cluster.context.user)
    if "exec" in user:
        user["exec"] = _typed(user["exec"], "provideClusterInfo")
    elif "tokenFile" not in user and user.keys() & {"token", "auth-provider"}:
        user.pop("auth-provider", None)  # kubectl would renew it, and could not save the new refresh token
        user["token"] = (await cluster.api.credentials.current()).authorization.removeprefix("Bearer ")
    server = _typed(context.cluster, "insecure-skip-tls-verify", "disable-compression")
    names = {"cluster": context.cluster_name, "user": context.user_name or "anonymous"}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context.name,
            "contexts": [{"name": context.name, "context": names | {"namespace": context.namespace}}],
            "clusters": [{"name": names["cluster"], "cluster": server}],
            "users": [{"name": names["user"], "user": user}],
        }
    )


def _typed(entry: dict[str, Any], *switches: str) -> dict[str, Any]:
    return entry | {key: is_set(entry, key) for key in switches if key in entry}


async def child_environment(session: Session) -> dict[str, str]:
    """Ours, with a KUBECONFIG that holds this context alone."""
    path = session.workspace.part(_Kubeconfigs).path_of(await _kubeconfig(session.cluster))
    return {name: value for name, value in os.environ.items() if not name.startswith(_OVERRIDES)} | {"KUBECONFIG": path}


async def run_on_terminal(workspace: Workspace, pipeline: Pipeline, environment: Mapping[str, str]) -> None:
    async with workspace.terminal.lend() as tty:
        if failure := await _run(pipeline, environment, tty.input, tty.output, tty.output, apart=False):
            # Or the screen would cover what it said.
            os.write(tty.output, f"\r\n{failure}; press Enter ".encode(errors="replace"))
            await trio.lowlevel.wait_readable(tty.input)
            raise KorvidError(failure)


async def run_apart(pipeline: Pipeline, environment: Mapping[str, str], *, keep_output: bool = True) -> str:
    """With no terminal. Returns the end of its output, redacted."""
    # Files, since what it leaves running, such as a browser, would hold a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        sink = output.fileno() if keep_output else subprocess.DEVNULL
        if failure := await _run(pipeline, environment, subprocess.DEVNULL, sink, errors.fileno(), apart=True):
            raise KorvidError(f"{failure}: {_end_of(errors)}".removesuffix(": "))
        return _end_of(output)


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - 10 * _KEPT_OUTPUT, 0))
    return redact(file.read().decode(errors="replace")).strip()[-_KEPT_OUTPUT:]


async def _run(
    pipeline: Pipeline, environment: Mapping[str, str], source: int, sink: int, errors: int, *, apart: bool
) -> str:
    """No shell joins the stages. Returns what went wrong, if anything."""
    failures: list[str] = []

    async def stop(process: trio.Process) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if apart else os.kill)(process.pid, number)
            await trio.sleep(2)  # cancelled once it has ended

    async def stage(argv: Sequence[str], *, task_status: trio.TaskStatus[Any], **streams: Any) -> None:
        options: dict[str, Any] = {"deliver_cancel": stop, "start_new_session": apart, "task_status": task_status}
        try:
            finished = await trio.run_process(argv, env=environment, stderr=errors, check=False, **options, **streams)
        except OSError as error:
            raise KorvidError(f"cannot run {argv[0]}: {error.strerror}") from None
        if finished.returncode and (apart or finished.returncode not in _ENDED_BY_USER):
            failures.append(f"{os.path.basename(argv[0])} ended with exit code {finished.returncode}")

    with plain_errors(), contextlib.ExitStack() as pipes:
        async with trio.open_nursery() as nursery:
            for place, argv in enumerate(pipeline, 1):
                following, writing = os.pipe()
                pipes.callback(os.close, following)
                pipes.callback(os.close, writing)
                streams = {"stdin": source, "stdout": sink if place == len(pipeline) else writing}
                await nursery.start(lambda task_status: stage(argv, task_status=task_status, **streams))  # noqa: B023
                source = following
            pipes.close()  # so that each stage sees its neighbours end
    return next(iter(failures), "")
