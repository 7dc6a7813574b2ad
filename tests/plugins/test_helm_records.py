import base64
import contextlib
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.errors import KorvidError
from korvid.plugins.helm.releases import MOST_BYTES, Release, decode


def stored(data):
    return base64.b64encode(base64.b64encode(data)).decode()


def test_a_release_that_unpacks_past_the_cap_is_refused():
    with pytest.raises(KorvidError, match="larger than 32 MB"):
        decode(stored(gzip.compress(b" " * (MOST_BYTES + 1), 1)))


def test_a_manifest_may_repeat_keys_and_hold_lists_and_empty_documents():
    manifest = (
        "---\n# Source: empty\n---\nkind: A\nmetadata: {name: one, name: two}\n"
        "---\nkind: List\nitems: [{kind: B, metadata: {name: b, namespace: n}}]\n"
    )
    assert list(Release(manifest=manifest).objects()) == [("A", "", "two"), ("B", "n", "b")]


@given(st.text() | st.binary().map(stored) | st.binary().map(lambda data: stored(gzip.compress(data)[:-3])))
def test_decoding_raises_only_its_own_error(data):
    with contextlib.suppress(KorvidError):
        decode(data)
    with contextlib.suppress(KorvidError):
        Release(manifest=data).objects()
