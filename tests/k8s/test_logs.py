from hypothesis import given
from hypothesis import strategies as st

from korvid.k8s.logs import LONGEST_LINE, Cursor, Splitter, log_lines, stamp_of

START = stamp_of(0)


def line(nanoseconds, text):
    return b"2025-03-01T10:00:00.%09dZ %s" % (nanoseconds, text)


def test_a_character_split_across_chunks_is_whole_and_a_bad_byte_is_replaced():
    data = line(1, "日本".encode()) + b"\n" + line(2, b"caf\xe9") + b"\n"
    splitter = Splitter(START)
    lines = [each for byte in data for each in splitter.feed([bytes([byte])])]
    assert [each.text for each in log_lines(lines, None, range(2))] == ["日本", "caf\ufffd"]


def test_stamps_of_any_zone_and_precision_take_one_form():
    lines = Splitter(START).feed([b"2025-03-01T19:00:00.5+09:00 a\n2025-03-01T10:00:00Z b\nno stamp\n"])
    assert lines == [line(500_000_000, b"a"), line(0, b"b"), line(0, b"no stamp")]


def test_an_endless_line_is_passed_on_in_pieces():
    splitter = Splitter(START)
    lines = splitter.feed([line(1, b"")]) + [each for _ in range(25) for each in splitter.feed([b"x" * 100_000])]
    assert len(splitter.rest) <= LONGEST_LINE
    assert b"".join(each.data for each in log_lines(lines + splitter.feed([b"\n"]), None, range(9))) == b"x" * 2_500_000


def test_the_kubelets_complaint_is_not_a_last_line():
    splitter = Splitter(START)
    splitter.feed([b"unable to retrieve container logs"])
    assert splitter.unfinished() == []


@given(
    st.lists(st.builds(line, st.integers(0, 3), st.sampled_from([b"a", b"b"])), min_size=1, max_size=12),
    st.lists(st.integers(0, 12)),
    st.integers(1, 4),
)
def test_cuts_anywhere_lose_and_repeat_nothing_though_lines_share_or_cross_stamps(log, cuts, size):
    cursor, received = Cursor(), []
    for cut in [*cuts, len(log)]:
        cursor.rewind()
        for start in range(0, cut, size):
            if new := cursor.unseen(log[start : min(start + size, cut)]):
                cursor.advance(new)
                received += new
    assert received == log


def test_a_rotated_log_goes_on_and_shows_that_the_last_line_was_not_found():
    cursor = Cursor()
    cursor.advance([line(1, b"a")])
    cursor.rewind()
    assert cursor.unseen([line(5, b"e")]) == [line(5, b"e")]
    assert not cursor.found


@given(
    st.lists(
        st.binary() | st.sampled_from([b"\n", line(1, b""), b"9999-12-31T23:59:59-23:59 ", b"0000-99-00T00:00:00Z "])
    )
)
def test_any_bytes_split_into_lines_that_have_a_time(chunks):
    splitter = Splitter(START)
    lines = splitter.feed(chunks)
    assert len(lines) == b"".join(chunks).count(b"\n")
    assert all(each.time >= 0 for each in log_lines(lines + splitter.unfinished(), None, range(999)))
