"""The loop, on the simulated cluster and a scripted model."""

import contextlib
import json
import re

import pytest
import trio

from korvid.agent.budget import BudgetSpent
from korvid.agent.conversation import Conversation
from korvid.agent.events import Notice, Said, Step
from korvid.agent.providers.base import ProviderError
from korvid.agent.scope import open_scope
from korvid.agent.switches import AgentOff
from korvid.agent.toolbox import open_toolbox
from korvid.agent.tools.registry import Gate, tool
from korvid.config.settings import load_config
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, running
from korvid.k8s.kubeconfig import load_kubeconfig
from korvid.sim.launch import simulated
from tests.harness.driver import until
from tests.harness.model import ScriptedModel, call, calls, cut, hang, refuse, say


@tool(Gate.READ)
async def ledger(scope, lines: int = 3000):
    """Many lines."""
    return "\n".join(f"row {number} token=hunter2 of the ledger" for number in range(lines))


async def extras(scope):
    return [ledger]


@pytest.fixture
def talk(write_config):
    @contextlib.asynccontextmanager
    async def start(*steps, then=None, config="", **settings):
        with ScriptedModel(*steps, then=then) as model:
            write_config(model.config(**settings) + config)
            async with simulated() as path:
                kubeconfig = load_kubeconfig(path)
                async with running(Cluster(kubeconfig.context())) as cluster:
                    yield Conversation(open_scope(cluster, load_config(), kubeconfig), [extras]), model

    return start


async def test_reads_get_ids_and_invented_ones_are_flagged(talk):
    steps = [
        call("list_resources", kind="pods", status="crashloop"),
        call("get_logs", kind="deploy", name="checkout"),
        say("A setting is missing [E2:3], see [E1, E9]."),
    ]
    async with talk(*steps) as (conversation, model):
        assert not model.received
        answer = await conversation.ask("why is checkout down?")
    assert model.results[0].startswith("[E1] list_resources kind=pods status=crashloop\n")
    assert "checkout-" in model.results[0] and "storefront" not in model.results[0]
    assert "3| FATAL required setting PAYMENT_GATEWAY_URL" in model.results[1]
    assert [(each.id, each.line) for each in answer.cited] == [("E2", 3), ("E1", 0)]
    assert answer.unknown == ("E9",)
    assert (answer.spent.input, answer.spent.cached, answer.spent.output) == (300, 120, 30)
    assert [each.body for each in conversation.sent] == [each.body.decode() for each in model.received]


async def test_each_request_starts_with_the_one_before(talk):
    async with talk(call("get_events"), say("a"), say("b")) as (conversation, model):
        await conversation.ask("one", screen="; view pods")
        await conversation.ask("two", screen="; view nodes")
    first, second, third = model.requests
    assert first["tools"] == third["tools"]
    assert third["messages"][: len(second["messages"])] == second["messages"]
    assert "view nodes" in third["messages"][-1]["content"]


async def test_a_long_result_is_masked_then_capped_and_can_be_reread(talk):
    def go_on(request):
        return call("read_result", id="E1", start=int(re.search(r"start=(\d+)", request["messages"][-1]["content"])[1]))

    steps = [call("ledger"), go_on, call("read_result", id="E1", contains="row 2999"), say("ok")]
    async with talk(*steps, context_window=100_000) as (conversation, model):
        await conversation.ask("?")
    first, second, third = model.results
    assert len(first) < 7300 and "truncated" in first
    assert int(re.findall(r"row (\d+)", first)[-1]) + 1 == int(re.findall(r"row (\d+)", second)[0])
    assert third.endswith("row 2999 token=[redacted] of the ledger")
    assert "hunter2" not in model.sent


async def test_an_8k_model_is_never_sent_more_than_it_holds_and_the_loop_ends(talk):
    async with talk(then=lambda _: calls(("ledger", {}), ("ledger", {}))) as (conversation, model):
        answer = await conversation.ask("?")
    assert "15 steps" in answer.paused
    assert len(model.received) == 15
    for request in model.requests:
        text = json.dumps(request["tools"]) + "".join(each["content"] or "" for each in request["messages"])
        assert len(text) / 3 < 8192 - 1024
    assert "folded" in model.requests[-1]["messages"][3]["content"]
    assert "Answer now" in model.requests[-1]["messages"][-1]["content"]


async def test_the_history_is_summarised_as_it_fills_and_on_request(talk):
    def reply(request):
        return say("word " * 1000) if request.get("tools") else say("THE SUMMARY")

    async with talk(then=reply) as (conversation, model):
        events = []
        for number in range(6):
            await conversation.ask(f"question {number}", events.append)
        assert any("summarised" in each.text for each in events if isinstance(each, Notice))
        last = json.dumps(model.requests[-1])
        assert "THE SUMMARY" in last and "question 5" in last and "question 0" not in last
        await conversation.compact("the database")
        assert "the database" in model.requests[-1]["messages"][-1]["content"]
        assert len(conversation.history.messages) == 2


async def test_a_context_that_fills_again_after_a_summary_stops(talk):
    async with talk(then=say("word " * 5000)) as (conversation, model):
        await conversation.ask("one")
        answer = await conversation.ask("two")
    assert "straight after a summary" in answer.paused
    assert len(model.received) == 2


async def test_a_server_that_finds_the_request_too_long_gets_a_shorter_one(talk):
    overflow = refuse(400, "This model's maximum context length is 4096 tokens")
    async with talk(call("ledger"), call("ledger"), overflow, say("ok"), context_window=100_000) as (
        conversation,
        model,
    ):
        assert (await conversation.ask("?")).text == "ok"
    assert len(model.received[3].body) < len(model.received[2].body) - 5000


async def test_it_pauses_at_the_budget_until_told_to_go_on(talk):
    steps = [call("get_events"), call("get_events"), say("done")]
    async with talk(*steps, max_tokens_per_session=200) as (conversation, model):
        assert "220 tokens are spent" in (await conversation.ask("?")).paused
        with pytest.raises(BudgetSpent):
            await conversation.consult("system", "text")
        assert len(model.received) == 2
        assert (await conversation.resume()).text == "done"


async def test_usage_that_the_server_leaves_out_is_marked_as_an_estimate(talk):
    async with talk(say("hello", usage=None), prices={"input": 1000, "output": 0}) as (conversation, _):
        spent = (await conversation.ask("?")).spent
    assert re.fullmatch(r"in ~[\d.]+k · out ~\d+ · ~\$\d\.\d\d", spent.describe(conversation.settings.prices))


async def test_a_stopped_or_cut_turn_leaves_the_conversation_usable(talk):
    async with talk(hang("so far"), cut(call("get_events")), say("fine")) as (conversation, _):
        events = []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(conversation.ask, "one", events.append)
            await until(lambda: any(isinstance(each, Said) for each in events))
            nursery.cancel_scope.cancel()
        with pytest.raises(ProviderError):
            await conversation.ask("two", events.append)
        assert not any(isinstance(each, Step) for each in events)
        assert (await conversation.resume()).text == "fine"


async def test_stand_ins_go_out_and_real_names_come_back(talk):
    def stand_in(request):
        return re.search(r"why is (anon\d+) down", request["messages"][1]["content"])[1]

    steps = [
        lambda request: calls(
            ("get_logs", {"kind": "deploy", "name": stand_in(request)}), ("get_cluster_overview", {})
        ),
        lambda request: say(stand_in(request)[:3], stand_in(request)[3:], " is down"),
    ]
    async with talk(*steps, anonymize=True) as (conversation, model):
        events = []
        answer = await conversation.ask("why is checkout down at 10.1.2.3?", events.append)
    assert "FATAL" in model.results[0]
    assert not re.findall(r"checkout|shop|node-a|orders-db|10\.1\.2\.3|example\.com", model.sent)
    assert answer.text == "".join(each.text for each in events if isinstance(each, Said)) == "checkout is down"


@pytest.mark.parametrize(
    ("settings", "config"),
    [
        ({"enabled": False}, ""),
        ({}, "contexts: {demo: {agent: {enabled: false}}}"),
        ({"disable_in_protected": True}, "protected_contexts: ['*']"),
    ],
)
async def test_the_switches_are_enforced(talk, settings, config):
    with pytest.raises(AgentOff, match="turned off in demo"):
        async with talk(config=config, **settings):
            pass


async def test_a_bare_scope_has_reads_alone_and_a_broken_source_costs_only_its_own(talk):
    async def broken(scope):
        raise KorvidError("no such server")

    async with talk() as (conversation, _):
        tools = await open_toolbox(conversation.scope, [broken, extras])
        assert {each.gate for each in tools} == {Gate.READ}
        assert tools.problems == ["no such server"]
        assert (await tools.call("ledger", {"lines": 1})).text == "row 0 token=[redacted] of the ledger"
        assert (await tools.call("delete", {"kind": "pod", "name": "x"})).text.endswith(
            "nothing can be changed from here"
        )
