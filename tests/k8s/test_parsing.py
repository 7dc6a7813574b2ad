import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.k8s.errors import ClusterError
from korvid.k8s.resources import PODS, BadName, Ref
from korvid.k8s.rows import RowDecoder
from korvid.k8s.selectors import Selector, SelectorError
from korvid.k8s.slices import list_slices
from korvid.k8s.units import age, duration, quantity


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(119, "119s"), (125, "2m5s"), (4620, "77m"), (32400, "9h"), (11100, "3h5m"), (180000, "2d2h"), (2246400, "26d")],
)
def test_ages_are_written_and_read_as_kubectl_writes_them(seconds, text):
    assert (age(seconds), duration(text)) == (text, seconds)


@given(st.text(st.sampled_from("0129.eE+-mMiKkGsd٣ ")))
def test_units_parse_or_say_none(text):
    assert isinstance(quantity(text), float | None) and isinstance(duration(text), int | None)


@given(st.lists(st.sampled_from([*"ab=!(), ./", " in ", " notin "])).map("".join))
def test_a_selector_reads_back_from_its_own_text(text):
    try:
        selector = Selector.parse(text)
    except SelectorError:
        return
    assert Selector.parse(str(selector)) == selector


def test_selectors_match_as_the_server_does():
    selector = Selector.parse("app=Web, tier notin (db,cache), !canary, team")
    assert selector.matches({"app": "Web", "team": ""})
    assert not any(
        selector.matches({"app": "Web", "team": "a"} | other)
        for other in ({"app": "web"}, {"tier": "db"}, {"canary": ""})
    )


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a%2Fb", "a\nb"])
def test_no_name_leads_to_another_path(name):
    with pytest.raises(BadName):
        Ref(PODS, "shop", name).path()


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_long_list_decodes_in_pieces_whatever_its_items_hold(separators):
    decoy = [{"metadata": {}}, {"metadata": {"note": ',{"metadata":{'}}]
    items = [{"metadata": {"name": str(n)}, "nested": decoy * (n % 3), "pad": "x" * 3000} for n in range(2000)]
    body = json.dumps({"items": items, "metadata": {"resourceVersion": "9"}}, separators=separators).encode()
    pieces = list(list_slices((body[n : n + 70_001] for n in range(0, len(body), 70_001)), msgspec.json.decode))
    assert [item for piece in pieces for item in piece["items"]] == items
    assert pieces[-1]["metadata"] == {"resourceVersion": "9"}
    assert len(pieces) > 2 or separators[0] == ", "


json_values = st.recursive(
    st.none() | st.integers(0, 500) | st.sampled_from(["ERROR", "ADDED", "BOOKMARK", "Table"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "object", "kind", "rows", "cells", "metadata", "code"]), inner)
    ),
)


@given(st.binary() | json_values.map(lambda value: json.dumps(value).encode()), st.sampled_from([None, dict]))
def test_a_watch_stream_raises_only_its_own_error(line, detail):
    try:
        batches = list(RowDecoder(detail, lambda: 0).watched([line, b"\n"]))
    except ClusterError:
        return
    assert all(isinstance(row.name, str) for batch in batches for row in batch.rows)
