import queue
import threading

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from korvid.nursery.bus import Bus, Command
from korvid.nursery.commands import ANYONE, CommandError, CommandTable, Origin, Words, command
from korvid.nursery.supervise import Backoff, Shared, Supervisor
from korvid.nursery.threads import ThreadStream, in_thread


@command("scale", origins=ANYONE)
def scale(call, replicas: int, force: bool = False, why: Words = Words("")):
    """Scale."""
    return call, replicas, force, why


@command("slow")
async def slow(call):
    """Wait."""
    await trio.sleep(10)
    raise CommandError("gave up")


@pytest.fixture
async def bus(nursery):
    table = CommandTable()
    table.add(scale)
    table.add(slow)
    bus = Bus(table, lambda spec, command: trio.current_time(), lambda: None)
    nursery.start_soon(bus.run)
    return bus


async def test_a_failing_child_leaves_its_neighbours_running(nursery, autojump_clock):
    supervisor, errors, done = Supervisor(), [], trio.Event()

    async def fails():
        async with trio.open_nursery():
            raise ValueError("broken")

    async def works():
        await trio.sleep(5)
        done.set()

    supervisor.start(fails, errors.append)
    supervisor.start(works, errors.append)
    nursery.start_soon(supervisor.run)
    await done.wait()
    assert [repr(error) for error in errors] == ["ValueError('broken')"]


async def test_a_shared_value_lingers_after_its_last_holder(nursery, autojump_clock):
    supervisor = Supervisor()
    nursery.start_soon(supervisor.run)
    shared = Shared(supervisor, lambda key: object(), lambda value: trio.sleep_forever(), pytest.fail, linger=30)
    with shared.lease("pods") as first, shared.lease("pods") as second:
        assert first is second
    await trio.sleep(29)
    with shared.lease("pods") as again:
        await trio.sleep(100)
        assert shared.values() == [first] == [again]
    await trio.sleep(31)
    assert shared.values() == []


def test_backoff_grows_to_its_limit_with_jitter():
    backoff = Backoff(1, 8)
    delays = [backoff.next_delay() for _ in range(20)]
    assert delays[0] <= 1 and all(4 < delay <= 8 for delay in delays[3:]) and len(set(delays)) == 20


async def test_leaving_a_stream_frees_its_thread():
    source, ended = queue.Queue(), threading.Event()

    def produce():
        yield "first"
        source.get()
        ended.set()

    with ThreadStream(produce, lambda: source.put(None)) as stream:
        assert await anext(stream) == ["first"]
    assert await in_thread(ended.wait, 30)


async def test_a_stream_delivers_everything_in_order_and_then_its_error():
    def produce():
        yield from range(5000)
        raise OSError("cut")

    seen = []
    with pytest.raises(OSError, match="cut"), ThreadStream(produce, lambda: None, backlog=7) as stream:
        async for batch in stream:
            assert len(batch) <= 7
            seen += batch
    assert seen == list(range(5000))


async def test_a_slow_command_holds_up_no_other(bus, autojump_clock):
    waiting = bus.issue(Command("slow", origin=Origin.USER))
    assert await bus.call(Command("scale", {"replicas": 2})) == (0, 2, False, "")
    with pytest.raises(CommandError, match="gave up"):
        await waiting.result()


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        (Command("slow", origin=Origin.AGENT), "cannot be sent by the agent"),
        (Command("scale", {"replicas": True}), "whole number"),
        (Command("scale", {"replicas": 1.9}), "whole number"),
        (Command("scale"), "usage: scale REPLICAS"),
        (Command("scale", {"replicas": 1, "forse": True}), "did you mean 'force'"),
        (Command("scael"), "did you mean 'scale'"),
    ],
)
async def test_a_wrong_command_is_refused(bus, sent, complaint):
    with pytest.raises(CommandError, match=complaint):
        await bus.call(sent)


def test_annotations_drive_parsing():
    assert scale.parse("3 --force it's  late") == {"replicas": 3, "force": True, "why": "it's  late"}
    assert scale.parse("force=no 0") == {"replicas": 0, "force": False}


@given(st.text())
def test_parsing_raises_only_its_own_error(text):
    try:
        arguments = scale.parse(text)
        scale.check(arguments)
    except CommandError:
        return
    assert isinstance(arguments["replicas"], int)
