import os
import subprocess
import sys
import termios
from functools import partial

import pytest
import trio
import trio.testing

import korvid
from korvid.testing import simulated_cluster
from tests.harness.model import ScriptedModel, call, say


def test_every_name_is_there():
    assert all(getattr(korvid, name).__name__ == name for name in korvid.__all__)


def test_a_client_leaves_the_process_as_it_found_it():
    script = """
import logging, signal, sys, threading, time, trio, korvid
state = lambda: ([signal.getsignal(n) for n in signal.valid_signals()], logging.root.handlers[:], logging.root.level)
async def main():
    before = state()
    async with korvid.open_cluster(demo=True) as cluster:
        assert (await cluster.diagnose()).findings
        async with cluster.watch("pods") as events, cluster.logs("namespaces", "shop") as lines:
            await anext(events), await anext(lines)
            assert state() == before
        with trio.fail_after(20):
            while any("korvid" in thread.name for thread in threading.enumerate()):
                await trio.sleep(0.05)
trio.run(main)
assert "urwid" not in sys.modules
assert all(thread.name.startswith(("MainThread", "Trio")) for thread in threading.enumerate())
"""
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_two_clusters_are_open_at_once_and_only_an_approver_lets_a_change_through():
    asked = []

    async def approve(proposal):
        asked.append(proposal.change.title)
        return True

    async with (
        simulated_cluster() as kubeconfig,
        korvid.open_cluster(kubeconfig=kubeconfig) as plain,
        korvid.open_cluster(demo=True, approver=approve) as approving,
    ):
        name = (await plain.list("pods"))[0]["metadata"]["name"]
        assert (await plain.delete("pods", name)).status == "declined"
        assert (await approving.delete("pods", name)).ok
        assert asked == [f"delete pod/{name}"]
        assert (await plain.get("po", name))["kind"] == "Pod"
        with pytest.raises(korvid.NotFound):
            await plain.get("pods", "absent")


async def test_a_host_asks_the_agent(write_config):
    with ScriptedModel(call("list_resources", kind="pods"), say("they run [E1]")) as model:
        write_config(model.config())
        async with korvid.open_cluster(demo=True) as cluster:
            answer = await cluster.ask("how are the pods?")
    assert (answer.text, [each.id for each in answer.cited]) == ("they run [E1]", ["E1"])
    assert "Running" in model.sent


async def test_the_tui_takes_commands_tells_of_them_and_gives_the_terminal_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    master, device = os.openpty()
    modes, drawn = termios.tcgetattr(device), bytearray()

    async def read():
        async for data in trio.lowlevel.FdStream(os.dup(master)):
            drawn.extend(data)

    async with trio.open_nursery() as reading:
        reading.start_soon(read)
        async with trio.open_nursery() as nursery:
            tui = await nursery.start(partial(korvid.run_tui, demo=True, terminal=(device, device)))
            async with tui.events() as events:
                await tui.send("svc")
                event = await anext(events)
                assert (event.command, event.origin) == ("view", "host")
                while b"ClusterIP" not in drawn:
                    await trio.sleep(0.01)
                os.write(master, b"j")
                event = await anext(events)
                assert (event.command, event.origin, event.selected.resource.kind) == ("down", "user", "Service")
            with pytest.raises(korvid.KorvidError, match="cannot be sent by the host"):
                await tui.call("run", name="anything")
            await trio.testing.wait_all_tasks_blocked(0.1)
            frames = []
            monkeypatch.setattr(tui._workspace.terminal, "draw", lambda canvas: trio.sleep(frames.append(1) or 0))
            for _ in range(200):  # the host's own work
                await trio.sleep(0.001)
            assert len(frames) < 20
            assert termios.tcgetattr(device) != modes
            nursery.cancel_scope.cancel()
        assert termios.tcgetattr(device) == modes
        with pytest.raises(korvid.KorvidError, match="has ended"):
            await tui.send("pods")
        reading.cancel_scope.cancel()
    os.close(master)
    os.close(device)
