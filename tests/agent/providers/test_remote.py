import contextlib
import email.utils
import ssl
import subprocess
import sys
import time

import pytest
import trio
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from korvid.agent.providers import open_provider
from korvid.agent.providers.base import ContextOverflow, ProviderError, Retrying, Text
from korvid.agent.providers.remote import base_url
from korvid.config.agent import AgentSettings
from korvid.config.settings import Settings
from tests.agent.providers.talking import QUESTION, ask, connect
from tests.harness.model import ScriptedModel, Step, hang, refuse, say

CHAT = "openai-compatible"
KEY = "correct-horse-battery"


def test_there_is_no_provider_by_default_and_choosing_one_imports_no_client():
    assert open_provider(Settings()) is None
    code = "import sys, korvid.agent.providers; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_the_environment_alone_activates_a_provider(monkeypatch):
    monkeypatch.setenv("KORVID_PROVIDER", CHAT)
    with pytest.raises(ProviderError, match="KORVID_MODEL"):
        open_provider(Settings())
    monkeypatch.setenv("KORVID_MODEL", "small")
    with ScriptedModel(say("hello")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        async with open_provider(Settings()).connect() as model:
            assert (await model.complete(QUESTION, print)).message.text == "hello"
    assert server.requests[0]["model"] == "small"
    assert "Authorization" not in server.received[0].headers


@pytest.mark.parametrize(
    ("provider", "pasted", "path"),
    [
        (CHAT, "", "/v1/chat/completions"),
        (CHAT, "/v1/", "/v1/chat/completions"),
        (CHAT, "/api/v2/chat/completions", "/api/v2/chat/completions"),
        ("openai", "/v1", "/v1/responses"),
        ("azure", "/", "/openai/v1/responses"),
        ("azure", "/openai/v1/", "/openai/v1/responses"),
        ("anthropic", "/v1", "/v1/messages"),
        ("anthropic", "/gateway", "/gateway/v1/messages"),
        ("gemini", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("ollama", "/v1", "/api/chat"),
    ],
)
async def test_an_address_as_people_paste_it(provider, pasted, path):
    with ScriptedModel() as server, pytest.raises(ProviderError, match="HTTP 400"):
        await ask(provider, server.url + pasted)
    assert server.received[0].path == path


@pytest.mark.parametrize(
    ("provider", "variable", "header", "value"),
    [
        ("openai", "OPENAI_API_KEY", "Authorization", f"Bearer {KEY}"),
        ("azure", "AZURE_OPENAI_API_KEY", "api-key", KEY),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key", KEY),
    ],
)
async def test_the_usual_key_goes_in_its_header_and_nowhere_else(provider, variable, header, value, monkeypatch):
    monkeypatch.setenv(variable, KEY + "\n")
    events = []
    with ScriptedModel(refuse(401, f"{KEY} is wrong")) as server, pytest.raises(ProviderError, match=variable) as error:
        await ask(provider, server.url, listen=events.append)
    assert server.received[0].headers[header] == value
    assert KEY not in f"{error.value} {events}"


@pytest.mark.parametrize(
    ("host", "url"), [("box", "http://box:11434"), ("box:1", "http://box:1"), ("https://box", "https://box")]
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert base_url(AgentSettings(provider="ollama")) == url


@settings(max_examples=20)
@given(st.lists(st.sampled_from([b"data:", b"\n", b"\r", b"{}", b"[DONE]", b'{"error":1}']) | st.binary(max_size=3)))
def test_any_bytes_give_a_reply_or_a_provider_error(pieces):
    with ScriptedModel(then=Step(pieces)) as server, contextlib.suppress(ProviderError):
        assert trio.run(ask, CHAT, server.url).message.calls == ()


async def test_azures_dated_api_with_an_entra_token(monkeypatch):
    monkeypatch.setenv("ENTRA", "eyJabc")
    with ScriptedModel(say("hi")) as server:
        await ask("azure", server.url, model="a/b", api_version="2024-10-21", api_key_env="ENTRA", max_output_tokens=99)
    assert server.received[0].path == "/openai/deployments/a%2Fb/chat/completions?api-version=2024-10-21"
    assert server.received[0].headers["Authorization"] == "Bearer eyJabc"
    assert server.requests[0]["max_completion_tokens"] == 99


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"api_key_env": "ABSENT"}, "ABSENT is not set"),
        ({"api_key_env": KEY}, "the variable that agent.api_key_env names is not set"),
        ({"api_key_env": "TWO_LINES"}, "control character"),
        ({"ca_bundle": "absent.pem"}, "network.ca_bundle: cannot read"),
        ({"ca_bundle": __file__}, "no PEM certificate"),
    ],
)
async def test_a_mistake_in_the_set_up_is_named_and_nothing_is_sent(agent, message, monkeypatch):
    monkeypatch.setenv("TWO_LINES", "a\nb")
    with ScriptedModel() as server, pytest.raises(ProviderError, match=message):
        await ask(CHAT, server.url, **agent)
    assert not server.received


async def test_an_address_is_needed_and_holds_no_password():
    with pytest.raises(ProviderError, match=r"agent\.base_url"):
        async with connect(CHAT):
            pass
    with ScriptedModel() as server, pytest.raises(ProviderError, match="username or password") as error:
        await ask(CHAT, f"http://me:{KEY}@{server.host}")
    assert KEY not in str(error.value)


async def test_retries_wait_as_long_as_they_are_asked_to():
    events = []
    steps = refuse(429, headers={"Retry-After": "1"}), refuse(529, headers={"retry-after-ms": "5"}), say("hi")
    with ScriptedModel(*steps) as server:
        await ask(CHAT, server.url, listen=lambda event: events.append((event, trio.current_time())))
    assert [event.seconds for event, _ in events if isinstance(event, Retrying)] == [1, 0.005]
    assert events[2][1] - events[1][1] >= 1


@pytest.mark.parametrize(
    ("step", "requests", "message"),
    [
        (refuse(503, "busy", {"Retry-After": "0"}), 4, "HTTP 503: busy"),
        (refuse(400, "odd", {"Retry-After": "0", "x-should-retry": "true"}), 4, "odd"),
        (refuse(500, "never", {"x-should-retry": "false"}), 1, "never"),
        (refuse(429, "insufficient_quota"), 1, "quota"),
        (refuse(429, headers={"Retry-After": "3600"}), 1, "wait of 3600 s"),
        (refuse(429, headers={"Retry-After": email.utils.formatdate(time.time() + 86400, usegmt=True)}), 1, "wait of"),
        (Step([b'{"error": {"details": [{"retryDelay": "90s"}]}}'], 429), 1, "wait of 90 s"),
        (refuse(404, "no such model"), 1, "no such model"),
        (Step([b"<html>sign in</html>"], headers={"Content-Type": "text/html"}), 1, "expected a stream"),
        (Step([b"data: {]\n\n"]), 1, "does not follow the protocol"),
    ],
)
async def test_what_is_tried_again(step, requests, message):
    with ScriptedModel(then=step) as server, pytest.raises(ProviderError, match=message):
        await ask(CHAT, server.url)
    assert len(server.received) == requests


async def test_a_request_that_is_too_long_has_its_own_error():
    step = refuse(400, "prompt is too long: 300000 tokens > 200000 maximum")
    with ScriptedModel(step) as server, pytest.raises(ContextOverflow):
        await ask("anthropic", server.url)


async def test_neither_a_redirect_nor_a_proxy_takes_a_local_request_elsewhere(monkeypatch):
    with ScriptedModel() as elsewhere, ScriptedModel(Step([], 307, {"Location": elsewhere.url})) as server:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
        with pytest.raises(ProviderError, match="redirects are not followed"):
            await ask(CHAT, server.url)
    assert not elsewhere.received


async def test_a_hung_model_can_be_cancelled_and_times_out():
    with ScriptedModel(then=hang("thinking")) as server:
        with trio.CancelScope() as scope:
            await ask(CHAT, server.url, listen=lambda event: isinstance(event, Text) and scope.cancel())
        assert scope.cancelled_caught
        with pytest.raises(ProviderError, match="silent for 1 s"):
            await ask(CHAT, server.url, timeout_seconds=1)


async def test_a_private_authority_is_trusted_only_through_the_bundle(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    (tmp_path / "ca.pem").write_bytes(
        "\ufeff# Société\r\n".encode() + authority.cert_pem.bytes().replace(b"\n", b"\r\n")
    )
    with ScriptedModel(say("hi"), tls=tls) as server:
        with pytest.raises(ProviderError, match=r"not trusted.*network\.ca_bundle"):
            await ask(CHAT, server.url)
        assert (await ask(CHAT, server.url, ca_bundle=str(tmp_path / "ca.pem"))).message.text == "hi"
