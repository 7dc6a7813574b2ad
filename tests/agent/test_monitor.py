"""The monitor, on the simulated cluster and a scripted model."""

import contextlib
import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.agent import monitor
from korvid.agent.chat import Chat
from korvid.agent.routines import Insights
from korvid.agent.scope import open_scope
from korvid.diagnose.report import Finding, Report, Severity
from korvid.errors import KorvidError
from korvid.k8s.resources import PODS, Ref
from korvid.text.lines import plain
from tests.harness.driver import driven, until
from tests.harness.model import ScriptedModel, hang, refuse, say
from tests.harness.terminal import ENTER

VERDICT = '{"status": "critical", "summary": "Checkout is down.", "findings": ["set the URL"]}'
ON = {"monitor": {"enabled": True, "interval": 1}}


def badges(workspace):
    return " ".join(plain(badge()) for badge in workspace.hooks.badges)


def test_with_no_model_the_findings_give_the_verdict(korvid):
    done = korvid("monitor", "--once", "--demo")
    review = json.loads(done.stdout)
    assert (done.returncode, review["version"], review["status"], review["source"]) == (1, 1, "critical", "findings")
    assert "no model" in review["summary"] and "PAYMENT_GATEWAY_URL" in review["findings"][0]


def test_one_small_request_with_no_tools_manifests_or_names(korvid, write_config):
    with ScriptedModel(say(f"Here:\n```json\n{VERDICT}\n```")) as model:
        write_config(model.config(anonymize=True))
        review = json.loads(korvid("monitor", "--once", "--demo").stdout)
    assert (review["summary"], review["findings"], review["source"]) == ("Checkout is down.", ["set the URL"], "model")
    (request,) = model.requests
    snapshot = request["messages"][-1]["content"]
    assert all(part in snapshot for part in ("pods: ", "nodes: 3", "node conditions", "OOMKilled", "Warning BackOff"))
    assert not request.get("tools") and "apiVersion" not in snapshot and "checkout" not in snapshot
    assert len(snapshot) < 6000


def test_a_model_cannot_call_a_broken_cluster_healthy(korvid, write_config):
    with ScriptedModel(say('{"status": "healthy", "summary": "All is well."}')) as model:
        write_config(model.config())
        assert json.loads(korvid("monitor", "--once", "--demo").stdout)["status"] == "critical"


async def test_a_failure_is_kept_and_retried_and_no_change_costs_no_call(write_config):
    with ScriptedModel(refuse(400, "not today"), say("It looks fine."), say(VERDICT)) as model:
        write_config(model.config(**ON))
        async with driven(demo=True) as workspace:
            badges(workspace)
            session = workspace.pane.session
            reviews = session.part(Insights).reviews
            first = await until(lambda: reviews and reviews[0].unchanged and reviews[0])
            await until(lambda: reviews[0] is not first)
            assert [each.status for each in reviews] == ["critical", "critical", "error", "error"]
            assert ":insights critical" in badges(workspace) and len(model.received) == 3
            assert session.part(Chat).conversation.budget.spent.tokens == 220
            workspace.send_line("insights")
            await until(lambda: workspace.view.title == "insights" and workspace.view.settled)
            shown = "\n".join(workspace.view.export())
    assert all(part in shown for part in ("Checkout is down.", "not today", "no verdict: It looks fine."))


async def test_it_stops_sending_at_the_budget_and_keeps_twenty(write_config):
    with ScriptedModel(then=say("no")) as model:
        write_config(model.config(max_tokens_per_session=100))
        async with driven(demo=True) as workspace:
            insights = workspace.pane.session.part(Insights)
            for _ in range(22):
                newest = list(insights.reviews)[:1]
                insights.review_now()
                await until(lambda newest=newest: list(insights.reviews)[:1] != newest)
    assert len(model.received) == 1 and len(insights.reviews) == 20
    assert "max_tokens_per_session" in insights.reviews[0].summary and insights.reviews[0].findings


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("contexts: {demo: {agent: {monitor: {enabled: false}}}}", "monitor is off"),
        ("contexts: {demo: {agent: {enabled: false}}}", "agent.enabled"),
        ("contexts: {demo: {agent: {disable_in_protected: true}}}\nprotected_contexts: demo", "protected"),
    ],
)
async def test_a_context_can_turn_it_off(write_config, config, reason):
    with ScriptedModel() as model:
        write_config(model.config(**ON) + config)
        async with driven(demo=True) as workspace:
            badges(workspace)
            workspace.send_line("insights")
            await until(lambda: workspace.view.title == "insights" and workspace.view.settled)
            assert reason in workspace.view.export()[0] and workspace.pane.session.part(Chat).conversation is None


def test_other_commands_send_no_review(korvid, write_config):
    with ScriptedModel(then=say("Fine.")) as model:
        write_config(model.config(**ON))
        assert korvid("ask", "--demo", "well?").returncode == korvid("--demo", "deploy").returncode == 0
    assert len(model.received) == 1


async def test_clocks_and_counters_are_no_change_but_a_new_cause_is(monkeypatch):
    causes = {
        "exits with code 1: 10:00:01 request 4f2a failed, restart 3, 2m ago": False,
        "exits with code 1: 10:05:44 request c91b failed, restart 12, 1h5m ago": True,
        "exits with code 137: 10:05:44 request c91b failed, restart 12, 1h5m ago": False,
        "cannot pull image web:1.2": False,
        "cannot pull image web:1.3": False,
    }
    finding, remaining, sent = Finding(Severity.CRITICAL, Ref(PODS, "shop", "web"), "", ""), list(causes), []

    async def diagnose(*_):
        return Report((attrs.evolve(finding, cause=remaining.pop(0)),))

    async def consult(system, text, names):
        sent.append(text)
        return VERDICT

    monkeypatch.setattr(monitor, "diagnose", diagnose)
    async with driven(demo=True) as workspace:
        scope = open_scope(workspace.pane.session.cluster, workspace.config, workspace.kubeconfig)
        reviewer = monitor.Monitor(scope, consult)
        assert [(await reviewer.review()).unchanged for _ in causes] == list(causes.values())
    assert len(sent) == 4


def test_a_hung_model_delays_no_key(tui, write_config):
    with ScriptedModel(hang()) as model:
        write_config(model.config(**ON))
        screen = tui("--demo", size=(80, 24))
        screen.until(lambda: model.received)
        screen.type(":insights", ENTER)
        screen.see("Reviewing")
        screen.type(":q", ENTER)
        assert screen.wait_exit() == 0


JSON = st.recursive(
    st.none() | st.integers() | st.text() | st.just("Warning"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["status", "summary", "findings"]), inner),
)


@given(st.text() | JSON.map(json.dumps) | JSON.map(lambda x: json.dumps(json.loads(VERDICT) | {"findings": x})))
def test_any_answer_is_a_printable_verdict_or_an_error(text):
    with contextlib.suppress(KorvidError):
        review = monitor.read_verdict(text)
        assert "\x1b" not in review.summary + "".join(review.findings)
