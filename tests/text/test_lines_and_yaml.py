import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.text.lines import fit, plain, printable, width_of, wrap_line
from korvid.text.patterns import Pattern
from korvid.text.yamls import YamlError, dump, load_all


@given(st.text(st.sampled_from("ab \t\n\x1b\x9b\u202e日🙂é")), st.integers(1, 30))
def test_fitted_text_has_the_width_and_no_controls(text, width):
    fitted = fit(text, width)
    assert width_of(fitted) == width
    assert fitted.isprintable()


@given(st.text(st.sampled_from("ab 日")), st.integers(2, 30))
def test_wrapping_loses_nothing(text, width):
    rows = wrap_line([("", text[:3]), ("bold", text[3:])], width)
    assert "".join(map(plain, rows)) == printable(text)
    assert all(width_of(plain(row)) <= width for row in rows)


@pytest.mark.parametrize("source", ["(a|aa)+$", "((a{999}){999}){999}"])
def test_a_runaway_pattern_gives_up(source):
    pattern = Pattern(source)
    assert not any(pattern.matches("a" * 60 + "!") for _ in range(10_000))
    assert pattern.too_slow


def test_a_half_typed_pattern_is_plain_text():
    assert Pattern("Get(").ranges("a get(x) GET(") == [(2, 6), (9, 13)]


def test_written_yaml_reads_back_the_same():
    value = {"on": "on", "007": "007", "e": "1e3", "y": "y", "t": "22:30", "d": "2026-01-01", "m": "a\n b \n", "n": 7}
    assert load_all(dump(value), "text", typed=True) == [value]
    assert '"1e3"' in dump(value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (BOMB, "expands to more than"),
        ("&a [*a]", "expands to more than"),
        ("[" * 200_000, "nests deeper|nesting depth"),
        ("a: 1\na: 2", "line 2: 'a' is given twice"),
        ("a:\n\tb: 1", "not tabs"),
        ("a:\xa01\nb: 2", "no-break space"),
        (b"a: caf\xe9\n", "not UTF-8"),
        ("a: !!int x", "tag"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_bad_yaml_is_refused_with_the_cause(text, complaint):
    with pytest.raises(YamlError, match=complaint):
        load_all(text, "file")


@given(st.text(st.sampled_from("ab1:-[]{}&*!<|>'\"#?, \n\t")))
def test_reading_yaml_raises_only_its_own_error(text):
    try:
        documents = load_all(text, "file", typed=True)
    except YamlError as error:
        assert str(error).startswith("file")
    else:
        assert None not in documents
