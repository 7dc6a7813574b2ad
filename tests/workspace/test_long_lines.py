import pytest

from korvid.text.lines import line_width, plain
from korvid.workspace.views.text import TextView
from tests.harness.driver import driven


@pytest.mark.parametrize("filler", ["word ", "値段 é"])
async def test_a_very_long_line_is_shown_whole_and_searched(filler):
    text = f"{filler * 2000}needle{filler * 300}end"
    async with driven(demo=True) as workspace:
        view = TextView(workspace.pane.session, "long", [[("name", "key: "), ("", text)], [("", "last")]])
        rows = view.lines(41, 10_000)
        assert "".join(map(plain, rows)) == f"key: {text}last"
        assert max(map(line_width, rows)) <= 41
        view.lines(41, 10)
        view.set_filter("needle")
        assert "".join(text for row in view.lines(41, 10) for style, text in row if "match" in style) == "needle"
