import contextlib
import json

import attrs
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from korvid.agent.providers.base import Assistant, ProviderError, Request, Sent, Text, Thinking, Usage, User
from korvid.agent.providers.claude import Claude
from korvid.agent.providers.remote import SERVICES
from korvid.agent.providers.wire import understood
from korvid.config.agent import AgentSettings
from tests.agent.providers.talking import QUESTION, answered, ask, joined
from tests.harness.model import CUT, ScriptedModel, Step, call, calls, delta, say

WORDS = "Lo\u2028oking 日本"
THOUGHT = {"type": "thinking", "thinking": "hmm", "signature": "signed"}
ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"},
    {
        "type": "message",
        "role": "assistant",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": WORDS}],
    },
    {"type": "function_call", "call_id": "c1", "name": "get_logs", "arguments": '{"name":"web"}'},
]


def block(index, start, *deltas):
    events = [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
    return [{"type": "content_block_start", "index": index, "content_block": start}, *events]


def parts(*made, **rest):
    return {"candidates": [{"content": {"role": "model", "parts": list(made)}, **rest}]}


# In each protocol: a thought, some words and a call. The last event is the one that ends it.
STREAMS = {
    "openai-compatible": [
        {"choices": []},
        delta(reasoning_content="hmm", content=None),
        *calls(("get_logs", {"name": "web"}), text=WORDS).pieces[:-3],
        {
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}},
        },
    ],
    "openai": [
        {"type": "response.created"},
        {"type": "response.reasoning_summary_text.delta", "delta": "hmm"},
        {"type": "response.output_text.delta", "delta": WORDS},
        *({"type": "response.output_item.done", "item": item} for item in ITEMS),
        {
            "type": "response.completed",
            "response": {
                "usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 40}}
            },
        },
    ],
    "anthropic": [
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": 5, "cache_creation_input_tokens": 55, "cache_read_input_tokens": 40}},
        },
        {"type": "ping"},
        *block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "hmm"},
            {"type": "signature_delta", "signature": "signed"},
        ),
        *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": WORDS}),
        *block(
            2,
            {"type": "tool_use", "id": "c1", "name": "get_logs", "input": {}},
            *({"type": "input_json_delta", "partial_json": half} for half in ('{"na', 'me":"web"}')),
        ),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 10, "input_tokens": None},
        },
        {"type": "message_stop"},
    ],
    "gemini": [
        parts({"text": "hmm", "thought": True}, {"text": WORDS}),
        parts({"functionCall": {"name": "get_logs", "args": {"name": "web"}}, "thoughtSignature": "signed"}),
        parts({"text": ""}, finishReason="STOP")
        | {
            "usageMetadata": {
                "promptTokenCount": 100,
                "candidatesTokenCount": 4,
                "thoughtsTokenCount": 6,
                "cachedContentTokenCount": 40,
            }
        },
    ],
    "ollama": [
        {"message": {"thinking": "hmm", "content": WORDS}, "done": False},
        {"message": {"tool_calls": [{"function": {"name": "get_logs", "arguments": {"name": "web"}}}]}},
        {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10},
    ],
}
each_protocol = pytest.mark.parametrize("provider", STREAMS)


def stream(provider, events=None, *after):
    """In pieces that split lines and characters."""
    form = "{}\n" if provider == "ollama" else ": keep-alive\r\nevent: any\r\ndata: {}\r\n\r\n"
    data = "".join(form.format(json.dumps(event, ensure_ascii=False)) for event in events or STREAMS[provider]).encode()
    return Step([*(data[at : at + 7] for at in range(0, len(data), 7)), *after])


async def replayed(provider, edit=lambda request: request):
    with ScriptedModel(then=stream(provider)) as server:
        await ask(provider, server.url, edit(answered(QUESTION, await ask(provider, server.url))))
    return server.requests[1]


@each_protocol
async def test_a_reply_is_streamed_and_counted_and_the_request_is_shown_exactly(provider):
    events = []
    with ScriptedModel(stream(provider)) as server:
        reply = await ask(provider, server.url, listen=events.append)
    assert (joined(events, Thinking), joined(events, Text), reply.message.text) == ("hmm", WORDS, WORDS)
    assert [(made.name, made.arguments) for made in reply.message.calls] == [("get_logs", {"name": "web"})]
    assert reply.usage == Usage(100, 10, 0 if provider == "ollama" else 40)
    assert events[0] == Sent(server.url + server.received[0].path, server.sent)
    assert "temperature" not in server.sent


@each_protocol
@pytest.mark.parametrize("ending", [[CUT], []], ids=["dropped", "closed"])
async def test_a_stream_cut_before_its_end_event_is_an_error(provider, ending):
    cut_short = stream(provider, STREAMS[provider][:-1], *ending)
    with ScriptedModel(cut_short) as server, pytest.raises(ProviderError, match="cut off"):
        await ask(provider, server.url)


@each_protocol
async def test_an_error_inside_a_stream_is_an_error(provider):
    broken = stream(provider, [*STREAMS[provider][:-1], {"error": {"message": "overloaded"}}])
    with ScriptedModel(broken) as server, pytest.raises(ProviderError, match="overloaded"):
        await ask(provider, server.url)
    assert len(server.requests) == 1  # a retry would show its words twice


@pytest.mark.parametrize(
    ("provider", "old", "new"),
    [
        ("openai-compatible", '"stop"', '"length"'),
        ("openai", "response.completed", "response.incomplete"),
        ("anthropic", '"stop_reason": "tool_use"', '"stop_reason": "max_tokens"'),
        ("gemini", "STOP", "MAX_TOKENS"),
    ],
)
async def test_a_reply_that_meets_the_output_limit_makes_no_call(provider, old, new):
    with ScriptedModel(stream(provider, json.loads(json.dumps(STREAMS[provider]).replace(old, new)))) as server:
        reply = await ask(provider, server.url)
    assert (reply.truncated, reply.message) == (True, Assistant(WORDS))


async def test_chat_replays_reasoning_with_its_call():
    *_, turn, result = (await replayed("openai-compatible"))["messages"]
    assert turn["reasoning_content"] == "hmm"
    assert result == {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "panic: no database"}


async def test_responses_replays_every_item_and_stores_nothing():
    body = await replayed("openai")
    assert body["input"][1:] == [
        *ITEMS,
        {"type": "function_call_output", "call_id": "c1", "output": "panic: no database"},
    ]
    assert body["store"] is False


async def test_anthropic_replays_thinking_and_marks_the_cache():
    body = await replayed("anthropic")
    _, turn, results = body["messages"]
    assert turn["content"][0] == THOUGHT
    assert turn["content"][2] == {"type": "tool_use", "id": "c1", "name": "get_logs", "input": {"name": "web"}}
    assert results["content"][0]["tool_use_id"] == "c1"
    assert results["content"][0]["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert json.dumps(body).count("cache_control") == 2


@pytest.mark.parametrize(
    "edit",
    [
        lambda request: attrs.evolve(request, messages=[User("a summary"), *request.messages[1:]]),
        lambda request: attrs.evolve(request, system="Be long."),
        lambda request: attrs.evolve(request, tools=()),
    ],
)
async def test_anthropic_leaves_out_thinking_once_what_came_before_it_has_changed(edit):
    turn = (await replayed("anthropic", edit))["messages"][1]
    assert [each["type"] for each in turn["content"]] == ["text", "tool_use"]


async def test_anthropic_gets_alternating_turns_and_no_empty_text():
    with ScriptedModel(stream("anthropic")) as server:
        await ask("anthropic", server.url, Request("s", [User("one"), Assistant(" "), User("two")]))
    (turn,) = server.requests[0]["messages"]
    assert [each["text"] for each in turn["content"]] == ["one", "two"]


async def test_gemini_replays_a_signature_on_its_part_and_invents_no_id():
    _, turn, results = (await replayed("gemini"))["contents"]
    assert turn["parts"][-1] == {
        "functionCall": {"name": "get_logs", "args": {"name": "web"}},
        "thoughtSignature": "signed",
    }
    assert results["parts"] == [
        {"functionResponse": {"name": "get_logs", "response": {"output": "panic: no database"}}}
    ]


async def test_calls_with_no_index_or_id_stay_apart():
    pieces = [delta(tool_calls=[{"function": {"name": "get_logs", "arguments": {"name": pod}}}]) for pod in "ab"]
    with ScriptedModel(Step([*pieces, b"data: [DONE]"])) as server:
        reply = await ask("openai-compatible", server.url)
    assert [made.arguments for made in reply.message.calls] == [{"name": "a"}, {"name": "b"}]
    assert len({made.id for made in reply.message.calls}) == 2
    assert reply.usage is None


@pytest.mark.parametrize("arguments", ['{"name": "we', "[1]", '"web"'])
async def test_broken_arguments_are_marked_and_never_replayed(arguments):
    with ScriptedModel(calls(("get_logs", arguments)), say("ok")) as server:
        reply = await ask("openai-compatible", server.url)
        await ask("openai-compatible", server.url, answered(QUESTION, reply))
    assert "JSON object" in reply.message.calls[0].problem
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_half_a_surrogate_pair_can_be_sent():
    with ScriptedModel(call("get_logs")) as server:
        await ask("openai-compatible", server.url, Request("s", [User("a\ud83db")]))
    assert server.requests[0]["messages"][1]["content"] == "a?b"


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "name"]), inner),
    max_leaves=4,
)


def damaged(value, draw):
    if isinstance(value, dict | list) and value and draw(st.integers(0, 4)):
        value, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = damaged(value[key], draw)
        return value
    return draw(ANY_JSON)


CLAUDE_LINES = [
    *({"type": "stream_event", "event": event} for event in STREAMS["anthropic"]),
    {"type": "system", "tools": ["mcp__korvid__get_logs"]},
    {
        "type": "control_request",
        "request": {"subtype": "mcp_message", "message": {"method": "tools/call", "params": {"name": "a"}}},
    },
    {"type": "result", "result": "done", "usage": {"input_tokens": 1}},
]


class Unstarted(Claude):
    usage, truncated, request = None, False, QUESTION

    async def send(self, message, shown=True):
        pass


@given(st.data())
def test_damaged_output_of_claude_gives_a_message_or_a_provider_error(data):
    async def feed(program):
        await program.begin("why?")
        for line in damaged(CLAUDE_LINES, data.draw):
            assert isinstance(await program.take(line), Assistant | None)

    program = Unstarted(AgentSettings(), "")
    program.listen = lambda event: None
    with contextlib.suppress(ProviderError), understood():
        trio.run(feed, program)


@each_protocol
@given(st.data())
def test_a_damaged_stream_gives_a_reply_or_a_provider_error(provider, data):
    protocol, settings = SERVICES[provider].protocol, AgentSettings(provider=provider)
    exchange = protocol(settings, QUESTION, lambda event: None)
    exchange.body()
    reply = None
    with contextlib.suppress(ProviderError), understood():
        for event in damaged(json.loads(json.dumps(STREAMS[provider])), data.draw):
            exchange.feed(event)
        reply = exchange.reply()
    if reply:
        assert isinstance(reply.message.text, str)
        assert all(isinstance(made.arguments, dict) for made in reply.message.calls)
        assert protocol(settings, answered(QUESTION, reply), print).body()
