import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.config.settings import load_config
from korvid.observe.settings import LabelMappings, LokiSettings, Observability, read_observability

URL = "https://loki.example"


@pytest.fixture
def read(write_config):
    return lambda text: read_observability(load_config(write_config(f"observability: {text}")).settings.observability)


def test_nothing_is_configured_by_default_and_only_the_url_is_needed(read):
    assert read("") == Observability()
    both = read(f"{{prometheus: {{url: {URL}}}, loki: {{url: {URL}}}}}")
    for each in (both.prometheus, both.loki):
        bounds = (each.default_window, each.max_window_minutes, each.max_response_bytes, each.max_concurrency)
        assert (*bounds, each.timeout_seconds) == (60, 360, 1048576, 2, 10)
    assert (both.prometheus.max_series, both.loki.max_lines, both.warnings) == (50, 200, ())


def test_every_key(read):
    found = read(
        f"""
  prometheus: {{url: {URL}/prometheus, token_env: PROM, timeout_seconds: 2.5, default_window_minutes: 5,
    max_window_minutes: 9, max_series: 7, max_response_bytes: 99, max_concurrency: 1, mask_labels: pod}}
  loki: {{url: {URL}, token_file: /t, tenant: 007, max_lines: 3,
    label_mappings: {{workload: job}}, mask_labels: [a, b]}}
"""
    )
    assert attrs.astuple(found.prometheus) == (f"{URL}/prometheus", "PROM", "", "", 2.5, 5, 9, 99, 1, ("pod",), 7)
    mappings = LabelMappings("namespace", "pod", "job")
    assert found.loki == LokiSettings(
        URL, "", "/t", "007", max_lines=3, label_mappings=mappings, mask_labels=("a", "b")
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("tenant: a", "url: is required"),
        ("url: ''", "http://"),
        ("url: loki.example:3100", "http://"),
        ("url: ftp://loki.example", "http://"),
        ("url: 'https://'", "http://"),
        ("url: 'https://[::1'", "http://"),
        ("url: 'https://a:port'", "http://"),
        ("url: https://me:hunter2@loki.example", "use token_env"),
        ("url: https://hunter2@loki.example", "use token_env"),
        ("url: 'https://loki.example?key=hunter2'", "? or #"),
        (f"url: {URL}, token_env: A, token_file: /b", "not both"),
        (f"url: {URL}, token_env: hunter2-x", "name of a variable"),
        *((f"url: {URL}, {key}: hunter2", "never stored") for key in ("token", "password", "api_key")),
        *((f"url: {URL}, {key}", "cannot be turned off") for key in ("insecure: true", "verify: false")),
        (f"url: {URL}, label_mappings: {{pod: a.b}}", "not a valid label"),
        (f"url: {URL}, label_mappings: {{pod: app}}", "two fields"),
        (f"url: {URL}, label_mappings: {{node: n}}", "unknown setting"),
        (f"url: {URL}, mask_label: [a]", "did you mean 'mask_labels'"),
        (f"url: {URL}, mask_labels: 'a, b'", "list of label names"),
        (f'url: {URL}, tenant: "a\\nb"', "plain ASCII"),
        (f"url: {URL}, timeout_seconds: 10s", "expected a number"),
        (f"url: {URL}, timeout_seconds: inf", "above 0"),
        (f"url: {URL}, max_concurrency: 0", "above 0"),
        (f"url: {URL}, default_window_minutes: 999", "above max_window_minutes"),
    ],
)
def test_a_mistake_disables_its_backend_alone_with_a_warning(read, keys, message):
    found = read(f"{{prometheus: {{url: {URL}}}, loki: {{{keys}}}}}")
    (warning,) = found.warnings
    assert found.prometheus and not found.loki
    assert warning.startswith("observability.loki is disabled: ") and message in warning
    assert "hunter2" not in warning


def test_plain_http_works_and_warns_only_with_a_credential(read):
    assert read("{loki: {url: http://loki.example}}").warnings == ()
    found = read("{loki: {url: http://loki.example, token_env: T}}")
    assert found.loki and "in the clear" in found.warnings[0]


def test_doctor_shows_the_warnings_of_every_context(korvid, write_config):
    write_config(
        f"observability: {{prometheus: {{url: {URL}, token: x}}, lokki: {{url: {URL}}}}}\n"
        "contexts: {other: {observability: {loki: {tenant: a}}}}"
    )
    said = korvid("doctor", "--demo").stdout
    assert said.count("observability.prometheus is disabled: a credential is never stored") == 1
    assert "did you mean 'loki'" in said
    assert "contexts.other.observability.loki is disabled" in said


KEYS = st.sampled_from([*attrs.fields_dict(LokiSettings), "pod", "token"])
VALUES = st.recursive(
    st.none() | st.just(URL) | st.text(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


@given(VALUES)
def test_any_section_gives_a_backend_or_a_warning(section):
    found = read_observability({"loki": section})
    assert found.loki or found.warnings
