import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.diagnose.rbac import AccessError, Identity


@pytest.mark.parametrize("text", ["sa:web", "sa:shop/web", "SA:shop:web", "sa/web", "system:serviceaccount:shop:web"])
def test_a_service_account_has_its_implicit_groups_however_it_is_written(text):
    groups = ("system:serviceaccounts", "system:serviceaccounts:shop", "system:authenticated")
    assert Identity.parse(text, "shop") == Identity("system:serviceaccount:shop:web", groups)


@pytest.mark.parametrize("name", ["oidc:ann@example.com", "system:node:a", "https://issuer.example/#ann", "group"])
def test_any_other_text_is_a_user(name):
    assert Identity.parse(name).user == name


def test_a_service_account_needs_a_namespace():
    with pytest.raises(AccessError, match="sa:NAMESPACE/NAME"):
        Identity.parse("sa:web")


@given(st.sampled_from(["", "sa:", "sa/", "group:", "user:", "system:serviceaccount:"]), st.text("ab:/ ") | st.text())
def test_subjects_raise_only_their_own_error(prefix, rest):
    with contextlib.suppress(AccessError):
        assert str(Identity.parse(prefix + rest, "shop"))
