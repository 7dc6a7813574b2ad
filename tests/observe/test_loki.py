"""Loki's protocol, and the bounds, masking, credentials and errors that both connectors share."""

import contextlib
import gzip
import json
import logging
import os
import re
import ssl
import threading
import traceback
import tracemalloc
from urllib.parse import parse_qsl, urlsplit

import pytest
import trio
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from korvid.observe.backend import ConnectorError, Subject
from korvid.observe.loki import Loki, logql
from korvid.observe.prometheus import Prometheus
from korvid.observe.settings import LabelMappings, LokiSettings, PrometheusSettings
from tests.harness.model import CUT, HANG, ScriptedServer, Step

SHOP = Subject("shop")
TOKEN = "correct-horse-battery"


def asked(received):
    return dict(parse_qsl(urlsplit(received.path).query))


def streams(*labelled):
    """A Loki that holds these (labels, {second: line}), and gives the newest `limit` of them."""

    def answer(received):
        kept = sorted(second for _, lines in labelled for second in lines)[-int(asked(received)["limit"]) :]
        result = [
            {"stream": labels, "values": [[f"{at}000000000", lines[at]] for at in reversed(lines) if at in kept]}
            for labels, lines in labelled
        ]
        return Step([json.dumps({"status": "success", "data": {"resultType": "streams", "result": result}}).encode()])

    return answer


def logged(*lines, **labels):
    return streams(({"pod": "web-1", **labels}, dict(enumerate(lines, 1))))


def loki(server, ca_bundle="", **given):
    return Loki(LokiSettings(server.url, **given), ca_bundle)


async def failure(step, **given):
    with ScriptedServer(then=step) as server, pytest.raises(ConnectorError) as error:
        await loki(server, **given).search(SHOP)
    return error.value


async def test_a_search_is_one_scoped_get_and_streams_are_merged_by_time():
    with ScriptedServer(then=streams(({"p": "a"}, {1: "one", 3: "three"}), ({"p": "b"}, {2: "two"}))) as server:
        backend = loki(server, tenant="team-a", label_mappings=LabelMappings("ns", "p", "job"))
        text = str(await backend.search(Subject("shop", "web", "web-1"), "a.*b"))
        await backend.search(SHOP)
    first, _ = server.received  # nothing is cached
    query = asked(first)
    assert first.path.startswith("/loki/api/v1/query_range?") and first.headers["X-Scope-OrgID"] == "team-a"
    assert (query["query"], query["direction"]) == ('{ns="shop",job="web",p="web-1"} |= "a.*b"', "backward")
    assert int(query["end"]) - int(query["start"]) == 3600 * 10**9
    assert text.startswith(f"source: loki\nendpoint: {server.url}\nwindow: 60 min up to ")
    assert f"\nquery: {query['query']}\ntruncated: no\n" in text
    assert re.findall(r"1970-01-01T00:00:0(\d)Z (.*)", text) == [("3", "a three"), ("2", "b two"), ("1", "a one")]


@given(st.text(min_size=1), st.text(min_size=1), st.text(min_size=1))
def test_each_argument_stays_one_string(namespace, workload, contains):
    string = r'("(?:[^"\\\n]|\\["\\bfnrt]|\\u00[01][0-9a-f])*")'
    query = logql(Subject(namespace, workload), LabelMappings(), contains)
    found = re.fullmatch(rf"\{{namespace={string},app={string}\}} \|= {string}", query)
    assert [*map(json.loads, found.groups())] == [namespace, workload, contains]


@pytest.mark.parametrize(("limit", "most", "shown"), [(None, 3, "cba"), (None, 2, "cb"), (1, 3, "c"), (99, 2, "cb")])
async def test_past_the_line_limit_the_newest_are_kept_and_it_says_so(limit, most, shown):
    with ScriptedServer(logged(*"abc")) as server:
        text = str(await loki(server, max_lines=most).search(SHOP, limit=limit))
    assert "".join(re.findall(r"web-1 (.)", text)) == shown
    assert f"truncated: {'no' if shown == 'cba' else 'yes'}" in text


async def test_what_is_out_of_bounds_is_refused_before_anything_is_sent():
    with ScriptedServer() as server:
        for arguments in ({"window_minutes": 361}, {"window_minutes": 0}, {"limit": 0}, {"contains": "x" * 1001}):
            with pytest.raises(ConnectorError, match=r"^\[limit\]"):
                await loki(server).search(SHOP, **arguments)
        with pytest.raises(ConnectorError, match="namespace"):
            await loki(server).search(Subject(""))
    assert not server.received


async def test_the_byte_cap_aborts_a_request_and_holds_after_decompression():
    assert (await failure(Step([b" " * 2000, HANG]), max_response_bytes=1000)).kind == "limit"
    bomb = Step([gzip.compress(bytes(50 << 20))], headers={"Content-Encoding": "gzip"})
    tracemalloc.start()
    try:
        assert (await failure(bomb)).kind == "limit"
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


async def test_deep_nesting_is_refused_but_brackets_in_strings_are_text():
    for depth, message in ((200_000, "nested over 64"), (65, "nested over 64"), (64, "malformed JSON")):
        assert re.match(rf"\[backend\].*{message}", str(await failure(Step([b"[" * depth]))))
    assert "Unterminated string" in str(await failure(Step([b'{"a": "' + b"[" * 100])))
    with ScriptedServer(logged('\\"' + "[{" * 100)) as server:
        assert "[{" * 100 in str(await loki(server).search(SHOP))


async def test_calls_past_max_concurrency_queue_and_the_wait_counts_against_the_timeout(mock_clock):
    release, errors = threading.Event(), []
    mock_clock.rate = 1

    async def search():
        with pytest.raises(ConnectorError) as error:
            await backend.search(SHOP)
        errors.append(error.value.kind)

    with ScriptedServer(then=Step([release])) as server:
        backend = loki(server, timeout_seconds=1000)
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(search)
            while len(server.received) < 2:
                await trio.sleep(0.01)
            mock_clock.jump(1001)
        release.set()
    assert (errors, len(server.received)) == (["timeout"] * 5, 2)


@pytest.mark.parametrize(
    ("step", "kind", "message"),
    [
        (Step([b"who?"], 401), "auth", "refused the query"),
        (Step([b"no"], 403), "permission", "refused the query"),
        (Step([b"parse error at line 1"], 400), "backend", "parse error at line 1"),
        (Step([b'{"status":"error","errorType":"timeout","error":"too slow"}'], 503), "timeout", "too slow"),
        (Step([b'{"status":"error","error":"bad"}']), "backend", "bad"),
        (Step([b"<html>"]), "backend", "malformed JSON"),
        (Step([b"[]"]), "backend", "not a query's result"),
        (Step([b"junk"], headers={"Content-Encoding": "gzip"}), "backend", "gzip"),
        (Step([b"{", CUT]), "network", "unreachable"),
    ],
)
async def test_the_kind_travels_with_the_message(step, kind, message):
    assert re.match(rf"\[{kind}\] 127\.0\.0\.1:\d+ .*{message}", str(await failure(step)))


async def test_credentials_are_scrubbed_from_results_and_a_line_stays_one_line():
    key = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkqhkiG9w0B", "c2hvcnQ=", "-----END PRIVATE KEY-----"]
    with ScriptedServer(logged("login password=hunter2", "ok\ntruncated: yes", *key)) as server:
        text = str(await loki(server).search(SHOP))
    assert not re.search("hunter2|MIIE|c2hv|^truncated: yes", text, re.M)
    assert "login password=[redacted]" in text and r"ok\ntruncated: yes" in text


async def test_masked_labels_are_masked_everywhere_in_any_case():
    masks = {"mask_labels": ("customer", "TENANT", "app"), "tenant": "team-a"}
    with ScriptedServer(logged('ACME Ltd of Team-A paid for a"b', Customer="Acme Ltd")) as server:
        text = str(await loki(server, **masks).search(Subject("shop", 'a"b'), "acme ltd"))
    assert 'query: {namespace="shop",app="[redacted]"} |= "[redacted]"' in text
    assert text.endswith("[redacted] of [redacted] paid for [redacted]")
    assert str(await failure(Step([b"no org Team-A"], 403), **masks)).endswith("no org [redacted]")


async def test_a_token_is_in_one_header_and_in_no_result_error_or_log(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("LOKI", TOKEN)
    with ScriptedServer(logged(f"saw {TOKEN}")) as server:
        text = str(await loki(server, token_env="LOKI").search(SHOP))
    (received,) = server.received
    assert received.headers["Authorization"] == f"Bearer {TOKEN}"
    assert f"{received.path}{received.headers}".count(TOKEN) == 1
    error = await failure(Step([f"{TOKEN} or Bearer abc123def456 is wrong".encode()], 401), token_env="LOKI")
    assert not re.search(f"{TOKEN}|abc123", text + "".join(traceback.format_exception(error)) + caplog.text)


async def test_a_redirect_is_not_followed(monkeypatch):
    monkeypatch.setenv("LOKI", TOKEN)
    with ScriptedServer() as elsewhere:
        assert (await failure(Step([], 302, {"Location": elsewhere.url}), token_env="LOKI")).kind == "config"
    assert not elsewhere.received


async def test_a_token_is_read_for_each_call_and_a_bad_one_refuses_only_that_call(tmp_path):
    file = tmp_path / "token"
    with ScriptedServer(then=logged()) as server:
        backend = loki(server, token_file=str(file))
        for content, message in ((None, "cannot read"), ("\n", "empty"), ("a\nb", "control"), ("é", "not ASCII")):
            if content:
                file.write_text(content)
            with pytest.raises(ConnectorError, match=rf"\[config\].*{message}"):
                await backend.search(SHOP)
        for content in ("first\n", "\ufeffsecond\r\n"):
            file.write_text(content)
            assert "no lines matched" in str(await backend.search(SHOP))
    assert [each.headers["Authorization"] for each in server.received] == ["Bearer first", "Bearer second"]


async def test_a_token_source_that_is_no_regular_file_or_is_unset(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path / "fifo", tmp_path):
        assert re.match(r"\[config\].*not a regular file", str(await failure(logged(), token_file=str(path))))
    assert re.match(r"\[config\].*ABSENT is empty or not set", str(await failure(logged(), token_env="ABSENT")))


async def test_tls_is_verified_and_the_bundle_adds_an_authority(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ScriptedServer(logged("hello"), tls=tls) as server:
        with pytest.raises(ConnectorError, match=r"\[network\].*not trusted"):
            await loki(server).search(SHOP)
        with pytest.raises(ConnectorError, match=r"\[config\].*network\.ca_bundle"):
            await loki(server, str(tmp_path / "absent")).search(SHOP)
        assert "hello" in str(await loki(server, str(tmp_path / "ca.pem")).search(SHOP))


ANY = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["1", "NaN", "1e400", "9" * 30, "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("pod"), inner),
    max_leaves=6,
)


@settings(max_examples=30)
@given(st.dictionaries(st.just("pod"), ANY) | ANY, st.lists(ANY, min_size=2, max_size=3))
def test_any_reply_gives_an_answer_or_a_connector_error(labels, value):
    series = {"stream": labels, "metric": labels, "value": value, "values": [value]}
    step = Step([json.dumps({"status": "success", "data": {"result": [series]}}).encode()])
    with ScriptedServer(then=step) as server:
        metrics = Prometheus(PrometheusSettings(server.url, mask_labels=("pod",)))
        for call in ((loki(server).search, SHOP), (metrics.query, "cpu", SHOP)):
            with contextlib.suppress(ConnectorError):
                assert "truncated: no" in str(trio.run(*call))
