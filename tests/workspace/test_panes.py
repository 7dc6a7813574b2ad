import pytest

from korvid.errors import KorvidError
from korvid.nursery.commands import Origin
from korvid.ui.frame import Frame
from korvid.workspace.splitting import open_pane
from korvid.workspace.views.text import TextView
from tests.harness.panes import desk


def sizes(ui):
    return [(len(columns), len(lines)) for _, columns, lines in Frame(ui.workspace, *ui.size).places]


async def test_each_pane_has_its_own_view_namespace_filter_and_history():
    async with desk(demo=True) as ui:
        await ui.settled()
        await ui.press("j", "|")
        first, second = ui.panes
        await ui.settled()
        assert ui.workspace.pane is second
        assert second.view.current() == first.view.current()
        await ui.run("deploy all /search")
        await ui.see("1 pods(shop)", "2 deployments(all) /search")
        assert (first.namespaces, first.view.filter_text, len(first.history)) == (("shop",), "", 1)
        await ui.press("esc", "esc")
        await ui.see("2 pods(shop)")


async def test_resize_zoom_and_close():
    async with desk(demo=True, size=(101, 43)) as ui:
        await ui.press("|", "-")
        assert sizes(ui) == [(50, 40), (50, 20), (50, 20)]
        await ui.press(">", ">")
        await ui.run("resize -2 width")
        assert sizes(ui) == [(60, 40), (40, 16), (40, 24)]
        await ui.press("z")
        assert sizes(ui) == [(101, 40)]
        await ui.press("z", "ctrl x", *"<" * 30)
        assert sizes(ui) == [(90, 40), (10, 40)]
        await ui.press("ctrl x", "ctrl x")
        await ui.see("this is the only pane")


async def test_the_focused_pane_shows_however_many_there_are():
    async with desk(demo=True, size=(20, 8)) as ui:
        await ui.press(*"|" * 12, *"-" * 7)
        for _ in ui.panes:
            await ui.press("tab")
            shown = [pane for pane, _, _ in Frame(ui.workspace, *ui.size).places]
            assert shown.count(ui.workspace.pane) == 1
        await ui.run("only")
        assert len(ui.panes) == 1


async def test_tab_reaches_the_side_panel():
    async with desk(demo=True) as ui:
        workspace = ui.workspace
        await ui.press("|")
        workspace.panel = TextView(workspace.pane.session, "panel", [])
        visited = []
        for key in ("tab", "tab", "shift tab", "shift tab"):
            await ui.press(key)
            visited.append(workspace.view)
        assert visited == [workspace.panel, ui.panes[0].view, workspace.panel, ui.panes[1].view]


async def test_a_line_acts_on_the_cursor_of_the_pane_that_was_split():
    async with desk(demo=True) as ui:
        await ui.settled()
        await ui.press("j", "j")
        ref = ui.workspace.view.current()
        assert await ui.run("split-below yaml") == 2
        assert [pane.view.title for pane in ui.panes] == ["pods(shop)", f"yaml {ref}"]


async def test_the_agent_splits_without_taking_the_focus():
    async with desk(demo=True) as ui:
        assert await ui.run("split deploy", Origin.AGENT) == 2
        assert ui.workspace.pane is ui.panes[0]
        await ui.see("2 deployments(shop)")


@pytest.mark.parametrize(
    "line", ["split pods @other", "split ctx other", "split split-below pods @other", "split quit", "focus 1", "close"]
)
async def test_what_the_agent_may_not_do_leaves_no_pane(line):
    async with desk(demo=True) as ui:
        with pytest.raises(KorvidError, match="agent"):
            await ui.run(line, Origin.AGENT)
        assert len(ui.panes) == 1


async def test_a_pane_follows_a_cursor_until_told_to_stop():
    async with desk(demo=True) as ui:
        await ui.settled()
        await ui.run("follow-cursor yaml")
        leader, follower = ui.panes
        for _ in range(3):
            await ui.press("j")
            await ui.see(f"yaml {leader.view.current()} [follows 1]")
        assert len(follower.history) == 2
        await ui.run("unfollow-cursor")
        assert "follows" not in ui.text
        with pytest.raises(KorvidError, match="cannot follow"):
            await ui.run("follow-cursor copy-name")
        assert len(ui.panes) == 2


async def test_a_failing_pane_shows_a_card_and_its_neighbour_goes_on():
    class Flaky(TextView):
        tries = 0

        async def run(self):
            self.tries += 1
            if self.tries == 1:
                raise RuntimeError("broke")
            self.publish([[("", "recovered")]])

    async with desk(demo=True) as ui:
        open_pane(ui.panes[0], Flaky(ui.panes[0].session, "flaky"))
        await ui.see("RuntimeError: broke", "Ctrl-R retries", "Running")
        await ui.press("ctrl r")
        await ui.see("recovered")


async def test_help_lists_what_works_in_the_view():
    async with desk(demo=True, size=(120, 250)) as ui:
        await ui.press("?")
        assert ui.line("Describe the object").split()[1:3] == ["d", "describe"]
        assert "only-warnings" not in ui.text
        await ui.press("esc")
        await ui.run("events")
        await ui.press("?")
        assert ui.line("only-warnings").split()[1] == "W"


async def test_the_first_page_of_help_has_what_a_newcomer_needs():
    async with desk(demo=True, size=(80, 24)) as ui:
        await ui.press("?")
        for text in ("Type a kind", "Go back", "List what is broken", "Follow the logs", "Leave korvid"):
            assert text in ui.text


async def test_hints_name_only_keys_that_do_something_here():
    def hints():
        return ui.text.splitlines()[-1]

    async with desk(demo=True, size=(80, 24)) as ui:
        await ui.settled()
        assert "/ filter" in hints() and "d describe" in hints() and "Esc" not in hints() and "Tab" not in hints()
        await ui.press("d")
        assert "/ search" in hints() and "Esc back" in hints() and "d describe" not in hints()
        await ui.press("esc", "|")
        assert "Tab pane" in hints()
        await ui.press("/", *"nosuchpod", "enter")
        await ui.settled()
        assert "l logs" not in hints() and "/ filter" in hints()


async def test_back_with_nowhere_to_go_says_how_to_quit():
    async with desk(demo=True) as ui:
        ui.workspace.flash("")
        await ui.press("q")
        assert ":q quits" in ui.text
        ui.workspace.flash("something that matters", "warn")
        await ui.press("q")
        assert "something that matters" in ui.text


async def test_sorting_needs_columns_and_its_picker_fits_them():
    async with desk(demo=True) as ui:
        await ui.settled()
        await ui.press("O")
        assert ui.workspace.dialog.width < 30
        await ui.press("esc")
        await ui.run("nosuchkind")
        await ui.settled()
        await ui.press("O")
        assert ui.workspace.dialog is None and "no columns to sort on" in ui.text


async def test_read_only_mode_dims_what_it_refuses(write_config):
    write_config("readonly: true")
    async with desk(demo=True) as ui:
        await ui.settled()
        workspace = ui.workspace
        names = ("shell", "debug", "upload", "delete", "forward", "download", "logs")
        denials = {name: workspace.hooks.denial(workspace.commands[name], workspace.view) for name in names}
    assert [name for name in names if denials[name] == "read-only mode"] == ["shell", "debug", "upload", "delete"]


async def test_help_scrolls_to_its_end_on_a_small_screen():
    async with desk(demo=True, size=(80, 24)) as ui:
        await ui.press("?")
        total = ui.line("1-18 of").split()[-2]
        await ui.press("G")
        assert f"-{total} of {total}" in ui.text


@pytest.mark.parametrize("typed", ["split-below", "pane below", "spltbel", "split-belwo"])
async def test_the_palette_finds_a_command_and_shows_its_key(typed):
    async with desk(demo=True) as ui:
        await ui.press("ctrl p", *typed)
        assert "- " in ui.line("Open a pane below")
        await ui.press("enter")
        assert not ui.workspace.layout.root.side_by_side


async def test_the_palette_asks_for_arguments():
    async with desk(demo=True) as ui:
        await ui.press("|", "ctrl p", *"focus", "enter")
        await ui.see("focus NUMBER")
        await ui.press("1", "enter")
        assert ui.workspace.pane.number == 1
