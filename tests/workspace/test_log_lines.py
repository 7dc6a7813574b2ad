import contextlib
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.errors import KorvidError
from korvid.k8s.logs import LogLine, stamp_of
from korvid.k8s.resources import PODS, Ref
from korvid.text.lines import line_width, plain
from korvid.text.patterns import Pattern
from korvid.workspace.logs import render
from korvid.workspace.logs.buffer import Ring, Sieve
from korvid.workspace.logs.filters import LogFilter
from korvid.workspace.logs.request import Request, moment

WEB = Ref(PODS, "shop", "web-1", container="app")
NOON = 1740830400  # 2025-03-01T12:00:00Z
JSON = '{"ts":1740830400.25,"level":"warning","msg":"slow","http":{"status":503},"user":"a b","price":1.10}'


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def line(text, at=0):
    return LogLine(stamp_of(NOON + at), at, WEB, text if isinstance(text, bytes) else text.encode())


def shown(text, width=200, search=None, **look):
    rows = render.rows(line(text), [], render.Look(**look), width, 0, search and Pattern(search), False)
    return [plain(row).rstrip() for row in rows]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (JSON, '12:00:00.250 WARN  slow  http.status=503 user="a b" price=1.10'),
        ('{"level":50,"time":1740830400123,"msg":"pino"}', "12:00:00.123 ERROR pino"),
        ('time=2025-03-01T13:00:00+01:00 level=info msg="say \\"hi\\"" n=1', '12:00:00.000 INFO  say "hi"  n=1'),
        ('{"time":"soon","a":[1, 2],"b":{},"c":null}', "soon a=[1, 2] b={} c=null"),
        ("connected user=bob db=shop", "connected user=bob db=shop"),
        ("a=1 a=2", "a=1 a=2"),
        ('{"cut": "sho', '{"cut": "sho'),
        ("{}", "{}"),
        ("10%\r100%\r", "100%"),
    ],
)
def test_structured_lines_are_formatted_and_others_left_alone(text, expected):
    assert shown(text) == [expected]


def test_raw_fields_and_timestamps_can_be_chosen():
    assert shown(JSON, raw=True) == [JSON]
    assert shown(JSON, fields=("http",)) == ["12:00:00.250 WARN  slow  http.status=503"]
    assert shown(JSON, fields=("-http", "-user")) == ["12:00:00.250 WARN  slow  price=1.10"]
    assert shown("plain", timestamps=True) == ["12:00:00.000 plain"]


def test_a_stack_trace_in_a_field_keeps_its_lines():
    assert shown(json.dumps({"msg": "boom\n  at main"})) == ["boom", "  at main"]


def test_a_huge_line_is_clipped_with_a_mark_and_a_match_past_the_clip_is_shown():
    text = "x" * 200_000 + "needle"
    assert "196,006 more characters" in "".join(shown(text, width=5000))
    assert "needle" in "".join(shown(text, width=5000, search="needle"))
    assert render.plain_text(line(text)) == text


def test_a_search_finds_what_is_written_and_what_is_shown():
    assert render.matches(line(JSON), Pattern('"status":503'))
    assert render.matches(line(JSON), Pattern("status=503"))
    assert render.matches(line("\x1b[31mred\x1b[0m alert"), Pattern("red alert"))
    assert not render.matches(line(JSON), Pattern("status=200"))


LINES = [JSON, "level=error msg=boom took=1.5s", "E0301 12:00:00.1 lost lease", "[INFO] login user=Bob took=20ms"]


@pytest.mark.parametrize(
    ("terms", "passing"),
    [
        ("level=error", [1, 2]),
        ("level=WARN,info", [0, 3]),
        ("level>=warn", [0, 1, 2]),
        ("level!=error", [0, 3]),
        ("http.status>=500", [0]),
        ("took>100ms", [1]),
        ('user="a b"', [0]),
        ("user=bob", [3]),
        ("msg~^b", [1]),
        ('"lost lease"', [2]),
        ("lo !lease", [0, 3]),
        ("pod~web container=app boom", [1]),
        ("pod=db", []),
        ("level= !", [0, 1, 2, 3]),
    ],
)
def test_filters(terms, passing):
    assert [place for place, text in enumerate(LINES) if LogFilter(terms)(line(text))] == passing


def test_a_comparison_with_no_number_is_refused():
    with pytest.raises(KorvidError, match="not a number"):
        LogFilter("status>high")


PIECES = [
    '{"',
    '":',
    "}",
    "[",
    '"',
    "=",
    "\\",
    "\\ud800",
    "time",
    "level",
    " ",
    "\r",
    "\x1b[",
    "9" * 12,
    ">",
    "~",
    "日",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)


@given(TEXTS.map(str.encode) | st.binary(), TEXTS, st.booleans())
def test_any_line_fits_the_screen_and_any_filter_raises_only_its_own_error(data, terms, wrap):
    rows = render.rows(line(data), [], render.Look(wrap=wrap), 30, 0, Pattern(terms) if terms else None, True)
    assert rows and all(line_width(row) <= 30 for row in rows)
    assert "\x1b" not in render.plain_text(line(data))
    with contextlib.suppress(KorvidError):
        LogFilter(terms)(line(data))


@given(st.permutations(range(30)), st.integers(1, 7))
def test_the_ring_keeps_the_newest_in_order_and_a_sieve_keeps_up(order, size):
    ring = Ring(10, 1000)
    even = Sieve(ring, lambda each: each.number % 2 == 0)
    for start in range(0, 30, size):
        new = sorted(line("x", at) for at in order[start : start + size])
        ring.add(new)
        even.add(new)
        even.work(start % 2)
    even.work(60)
    assert ([each.number for each in ring.lines], ring.dropped) == (list(range(20, 30)), 20)
    assert [each.number for each in even.lines] == list(range(20, 30, 2))


def test_the_ring_is_bounded_in_bytes():
    ring = Ring(100, 1000)
    ring.add([line("x" * 300, at) for at in range(5)])
    assert (len(ring.lines), ring.dropped) == (3, 2)


@pytest.mark.parametrize(
    ("text", "ago"), [("15m", 900), ("9:30", 9000), ("13:00", 82800), ("2025-03-01T12:30:00+01:00", 1800)]
)
def test_times(text, ago):
    assert moment(text, NOON) == NOON - ago


@pytest.mark.parametrize(
    ("since", "until"), [("soon", ""), ("25:00", ""), ("2031-01-01", ""), ("5m", "10m"), ("15", "")]
)
def test_a_bad_range_is_refused(since, until):
    with pytest.raises(KorvidError):
        Request((WEB,), since=since, until=until).window(NOON, 100)


@given(st.text("0123456789:-TZ+smhdy"))
def test_any_time_raises_only_its_own_error(text):
    with contextlib.suppress(KorvidError):
        assert 0 <= moment(text, NOON) <= NOON


@pytest.mark.parametrize(
    ("text", "raw", "coloured"),
    [
        ("12:00 ERROR no database", False, [("error", "ERROR")]),
        ("W0301 12:00:00 slow", False, [("warn", "W")]),
        ("INFO no ERROR here", False, []),
        ("\x1b[32mERROR\x1b[0m its own", False, [("green", "ERROR")]),
        ("ERROR as written", True, []),
    ],
)
def test_an_alarming_level_stands_out_in_plain_text(text, raw, coloured):
    [row] = render.rows(line(text), [], render.Look(raw=raw), 200, 0, None, False)
    assert [(style.strip(), words) for style, words in row if style] == coloured
