"""A local port that leads to a pod, and to its successor when it is replaced."""

import contextlib
import errno
import math
import socket
from typing import Any

import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest, escape_field
from korvid.k8s.errors import ClusterError, Forbidden, NotFound, SignInNeeded
from korvid.k8s.pods import containers_of, pod_selector
from korvid.k8s.resources import DEPLOYMENTS, PODS, REPLICA_SETS, SERVICES, WORKLOADS, Ref
from korvid.k8s.store import Query
from korvid.k8s.websocket import V4, Channels, Dialer
from korvid.nursery.supervise import Backoff, Signal, plain_errors

HOLD_SECONDS = 20  # a new connection waits this long for a pod
LINGER_SECONDS = 1  # the protocol cannot pass on half a close, so the pod's answer ends with this much quiet
_READ_SECONDS = 8
_RECHECK_SECONDS = 10  # for what the pod's watch cannot tell, such as a Service's new selector
_DATA = 0
_CHUNK = 1 << 17


def offered_ports(manifest: Manifest) -> dict[int, str]:
    """The TCP ports that a pod, a Service or a workload declares, with their names."""
    spec = manifest["spec"]
    if manifest["kind"] == "Service":
        ports = spec.get("ports") or []
    else:
        ports = [
            port for each in containers_of(spec.get("template", manifest)) for port in each.spec.get("ports") or []
        ]
    return {
        port.get("containerPort") or port["port"]: port.get("name", "")
        for port in ports
        if port.get("protocol", "TCP") == "TCP"
    }


def listen(port: int) -> list[socket.socket]:
    """On both loopback addresses, since `localhost` may mean either. Port 0 takes a free one."""
    sockets: list[socket.socket] = []
    for host, family in (("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)):
        try:
            sockets.append(socket.create_server((host, port), family=family, backlog=1024))
            port = sockets[0].getsockname()[1]
        except OSError as error:
            if sockets and error.errno != errno.EADDRINUSE:
                break  # no IPv6 here
            for each in sockets:
                each.close()
            reasons = {errno.EADDRINUSE: "is in use", errno.EACCES: "is reserved for root"}
            reason = reasons.get(error.errno or 0, f"cannot be opened ({error.strerror})")
            raise KorvidError(f"local port {port} {reason}; choose another, or 0 for any free one") from None
    return sockets


class Forward:
    """It listens from the moment that it is made, and serves while `run` runs."""

    def __init__(self, cluster: Cluster, target: Ref, port: int, local_port: int = 0) -> None:
        self.target, self.port = target, port
        self.pod: Ref | None = None
        self.problem = ""  # why the pod could not be looked up
        self.last_error = ""  # of the latest connection
        self.connections = self.sent = self.received = 0
        self._cluster, self._dialer = cluster, Dialer(cluster.api)
        self._pod_port = port
        self._owner: Ref | None = None  # of a pod that was named: whose other pods may stand in for it
        self._node = ""
        self._doubt = Signal()
        self._sockets = listen(local_port)
        self.local_port: int = self._sockets[0].getsockname()[1]

    async def run(self) -> None:
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(each)) for each in self._sockets]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve, listeners)
            await self._follow()

    async def _serve(self, client: trio.SocketStream) -> None:
        self.connections += 1
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._carry(client, await self._open(stack))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            pass  # the client has gone
        except KorvidError as error:
            refused = "connection refused" in str(error)
            self.last_error = f"nothing listens on port {self._pod_port} in the pod" if refused else str(error)
            self._doubt.fire()
            # A reset, so that the client cannot take a cut answer for a whole one.
            with contextlib.suppress(OSError):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        finally:
            self.connections -= 1

    async def _open(self, stack: contextlib.AsyncExitStack) -> Channels:
        """Nothing of the client's has been sent yet, so trying again is safe."""
        deadline, backoff = trio.current_time() + HOLD_SECONDS, Backoff(0.02, 1)
        while True:
            try:
                if self.pod is None:
                    raise ClusterError(self.problem or "no pod was found in time")
                params = {"ports": self._pod_port}
                return await stack.enter_async_context(self._dialer.open(self.pod.path("portforward"), params, [V4]))
            except ClusterError as error:
                if isinstance(error, Forbidden | SignInNeeded) or trio.current_time() > deadline:
                    raise
                if self.pod:
                    self._doubt.fire()
            await backoff.wait()

    async def _carry(self, client: trio.SocketStream, channels: Channels) -> None:
        quiet, patience = trio.CancelScope(), math.inf

        async def upstream() -> None:
            nonlocal patience
            while data := await client.receive_some(_CHUNK):
                await channels.send(_DATA, bytes(data))
                self.sent += len(data)
            await channels.delivered()
            patience = quiet.relative_deadline = LINGER_SECONDS

        greeting = [2, 2]  # each channel starts with the port's number
        with plain_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(upstream)
                while True:
                    with trio.move_on_after(patience) as quiet:
                        message = await channels.receive()
                    if quiet.cancelled_caught or message is None:
                        break
                    channel, data = message
                    skipped = greeting[channel != _DATA]
                    data, greeting[channel != _DATA] = data[skipped:], max(skipped - len(data), 0)
                    if data and channel != _DATA:
                        raise ClusterError(data.decode(errors="replace"))
                    if data:
                        await client.send_all(data)
                        self.received += len(data)
                        self.last_error = ""
                nursery.cancel_scope.cancel()

    async def _follow(self) -> None:
        backoff = Backoff(0.3, 3)
        while True:
            try:
                await self._find()
                self.problem = ""
            except KorvidError as error:
                self.problem = str(error)
                await backoff.wait()
                continue
            assert self.pod
            backoff.reset()
            query = Query(PODS, self.pod.namespace, fields=f"metadata.name={escape_field(self.pod.name)}")
            with self._cluster.watch(query, lambda _: self._doubt.fire()), trio.move_on_after(_RECHECK_SECONDS):
                await trio.sleep(0.2)
                await self._doubt.wait()

    async def _find(self) -> None:
        """Set `pod`. While the server cannot be asked, the last one stays."""
        target, named = self.target, self.target.resource == PODS
        holder = None if named else await self._read(target)
        pod = await self._read(self.pod or target) if self.pod or named else None
        if pod and named and not self.pod and not self._owner:
            await self._learn_owner(pod)
        if not named and not (holder and pod and _ready(pod) and pod_selector(holder).matches(_labels(pod))):
            pod = holder and await self._best_pod(holder)
        elif self._owner and not _running(pod) and not _starting(pod):
            owner = await self._read(self._owner)
            pod = owner and await self._best_pod(owner)
        if not pod or not _running(pod):
            self.pod = None
            raise ClusterError("waiting for a running pod" if named or holder else f"{target} is gone")
        found = Ref(PODS, target.namespace, pod["metadata"]["name"], pod["metadata"]["uid"])
        if found != self.pod:
            self.pod, self.last_error = None, ""
        self._pod_port = _behind(holder, self.port, pod) if holder and target.resource == SERVICES else self.port
        self.pod = found

    async def _learn_owner(self, pod: Manifest) -> None:
        """A StatefulSet's pods are not interchangeable, and a DaemonSet's only on one node."""
        owner = _controller(pod)
        if owner and owner.resource == REPLICA_SETS:
            with contextlib.suppress(Forbidden):
                above = _controller(await self._read(owner) or pod)
                owner = above if above and above.resource == DEPLOYMENTS else owner
        if owner and owner.resource.kind != "StatefulSet":
            self._owner = owner
            self._node = pod["spec"].get("nodeName", "") if owner.resource.kind == "DaemonSet" else ""

    async def _best_pod(self, holder: Manifest) -> Manifest | None:
        """A ready one, else one that runs."""
        if not (selector := pod_selector(holder)):
            raise ClusterError(f"{self.target} has no selector, so no pods of its own")
        fields = "status.phase=Running" + (f",spec.nodeName={self._node}" if self._node else "")
        params: dict[str, Any] = {"labelSelector": str(selector), "fieldSelector": fields, "limit": 50}
        running = None
        while True:
            page = await self._cluster.api.get(PODS.list_path(self.target.namespace), params, timeout=_READ_SECONDS)
            pods = page.get("items") or []
            if ready := next(filter(_ready, pods), None):
                return dict(ready)
            running = running or next(filter(_running, pods), None)
            if not (more := page["metadata"].get("continue")):
                return running
            params["continue"] = more

    async def _read(self, ref: Ref) -> Manifest | None:
        """By name alone: what is made anew under the same name is the successor."""
        try:
            return dict(await self._cluster.api.get(ref.path(), timeout=_READ_SECONDS))
        except NotFound:
            return None


def _labels(pod: Manifest) -> dict[str, str]:
    return pod["metadata"].get("labels") or {}


def _running(pod: Manifest | None) -> bool:
    return pod is not None and pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]


def _starting(pod: Manifest | None) -> bool:
    return pod is not None and pod["status"].get("phase") == "Pending" and "deletionTimestamp" not in pod["metadata"]


def _ready(pod: Manifest) -> bool:
    conditions = pod["status"].get("conditions") or []
    return _running(pod) and any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _controller(manifest: Manifest) -> Ref | None:
    kinds = {(resource.api_version, resource.kind): resource for resource in WORKLOADS}
    for owner in manifest["metadata"].get("ownerReferences") or []:
        if owner.get("controller") and (resource := kinds.get((owner["apiVersion"], owner["kind"]))):
            return Ref(resource, manifest["metadata"]["namespace"], owner["name"])
    return None


def _behind(service: Manifest, port: int, pod: Manifest) -> int:
    """The pod's port that a Service's port leads to."""
    ports = {each["port"]: each for each in service["spec"].get("ports") or [] if each["protocol"] == "TCP"}
    if port not in ports:
        raise ClusterError(f"the Service has no TCP port {port}")
    wanted = ports[port].get("targetPort") or port
    by_name = {name: number for number, name in offered_ports(pod | {"kind": "Pod"}).items()}
    if isinstance(wanted, str) and wanted not in by_name:
        raise ClusterError(f"pod {pod['metadata']['name']} has no port named {wanted!r}")
    return by_name[wanted] if isinstance(wanted, str) else int(wanted)
