import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from korvid.errors import KorvidError
from korvid.k8s.rows import Heading, Row
from korvid.text.lines import plain
from korvid.workspace.address import Address
from korvid.workspace.columns import server_columns
from korvid.workspace.filters import RowFilter
from korvid.workspace.index import RowIndex
from korvid.workspace.views.table import TableView
from tests.harness.driver import driven, press, until

NOW = 1_800_000_000
HEADINGS = [Heading(name) for name in ("Name", "Status", "Restarts", "Size", "Age", "Last Schedule")]
COLUMNS = server_columns(HEADINGS, lambda: NOW)
ROWS = [
    Row("shop", cells[0], (*cells, "", last), cells[0], created=NOW - age, received=NOW - 60, labels={"app": app})
    for *cells, age, last, app in [
        ("api-1", "Running", "0", "5Gi", 77 * 60, "77m", "api"),
        ("api-2", "CrashLoopBackOff", "12 (30s ago)", "900Mi", 26 * 86400, "26d", "api"),
        ("db-0", "Running", "4 (9h ago)", "1Ti", 9 * 3600, "9h", "db"),
        ("web-1", "Pending", "0", "", 20, "<none>", "web"),
        ("web-2", "Running", "1", "1e9", 200, "20s", "web"),
    ]
]


@pytest.fixture
async def workspace():
    async with driven(demo=True) as workspace:
        table = TableView(workspace.pane.session, COLUMNS)
        table.publish(ROWS)
        workspace.pane.show(table)
        yield workspace


def names(table):
    return " ".join(table.index[place].name for place in range(len(table.index)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("API", "api-1 api-2"),
        (r"^(db|web)-\d$", "db-0 web-1 web-2"),
        ("!running", "api-2 web-1"),
        ("web !pending", "web-2"),
        ("-f wb2", "web-2"),
        ("-l app in (db, web)", "db-0 web-1 web-2"),
        ("app=api", "api-1 api-2"),
        ("app=API", ""),
        ("status!=Running restarts>3", "api-2"),
        ("status=pending,crashloopbackoff", "api-2 web-1"),
        ("status~loop", "api-2"),
        ("size>=1Gi", "api-1 db-0"),
        ("age<5m", "web-1 web-2"),
    ],
)
def test_filters(text, expected):
    assert " ".join(row.name for row in filter(RowFilter(text, COLUMNS, COLUMNS), ROWS)) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("age", "web-1 web-2 api-1 db-0 api-2"),
        ("last-schedule", "web-2 api-1 db-0 api-2 web-1"),
        ("size", "api-2 web-2 api-1 db-0 web-1"),
        ("restarts desc", "api-2 db-0 web-2 web-1 api-1"),
    ],
)
async def test_columns_sort_by_value(workspace, column, expected):
    await workspace.bus.call(workspace.parse(f"sort {column}"))
    assert names(workspace.view) == expected


def test_clock_cells_go_on_from_when_they_were_received():
    assert [column.text(ROWS[1]) for column in COLUMNS[2::2]] == ["12 (90s ago)", "26d"]
    assert COLUMNS[5].text(ROWS[4]) == "80s"


async def test_the_cursor_and_marks_follow_their_objects(workspace):
    table = workspace.view
    await press(workspace, "j", " ", "j", " ")
    table.publish(ROWS[1:])
    assert table.row.name == "db-0"
    await press(workspace, "A")
    assert [row.name for row in table.chosen()] == ["db-0", "api-2"]
    table.update([(ROWS[1].key, Row("shop", "api-2", ROWS[1].cells, "another uid"))])
    assert [row.name for row in table.chosen()] == ["db-0"]


async def test_keys_typed_ahead_act_on_the_filter_typed_before_them(workspace):
    table = workspace.view
    table.publish(Row("shop", f"pod-{number}", (f"pod-{number}",)) for number in range(30_000))
    await press(workspace, *"/d-2999.$", "enter", " ")
    assert list(table.marks) == [("shop", "pod-29990")]


async def test_esc_in_the_prompt_restores_the_filter_and_a_mistake_is_explained(workspace):
    await press(workspace, *"/web", "enter", *"/restart>1")
    assert "no column 'restart'; did you mean 'restarts'?" in plain(workspace.view.lines(80, 20)[0])
    await press(workspace, "esc")
    assert names(workspace.view) == "web-1 web-2"


async def test_the_command_bar_completes_and_remembers(workspace):
    await press(workspace, *":depl")
    await until(lambda: "deployments" in plain(workspace.dialog.lines(80, 1)[0]))
    await press(workspace, "tab", *" kube")
    await until(lambda: "kube-system" in plain(workspace.dialog.lines(80, 1)[0]))
    await press(workspace, "tab", "enter", *":svc all", "enter", ":", "up", "up", "enter")
    assert workspace.view.title == "deployments(kube-system)"
    await press(workspace, "0")
    await until(lambda: workspace.view.columns and workspace.view.columns[0].name == "NAMESPACE")
    await press(workspace, "1")
    assert workspace.view.title == "deployments(shop)"


changes = st.tuples(st.sampled_from("abcdef"), st.none() | st.integers(0, 4))


@given(st.lists(changes | st.tuples(st.sampled_from(["arrange", "work"]), st.integers(0, 4))))
def test_the_index_equals_a_fresh_sort_after_any_changes(steps):
    index, least = RowIndex(), 0
    for name, number in [("arrange", 0), *steps]:
        if name == "arrange":
            least = number
            index.arrange(lambda row, least=least: row.created >= least, lambda row: row.created, bool(least % 2))
        elif name == "work":
            index.work(-1)
        else:
            index.set(("", name), None if number is None else Row("", name, created=number))
    index.work(60)
    passing = [row for row in index.rows.values() if row.created >= least]
    expected = sorted(passing, key=lambda row: (row.created, row.name), reverse=bool(least % 2))
    assert [index[place] for place in range(len(index))] == expected
    assert [index.place(row.key) for row in expected] == list(range(len(expected)))


words = st.lists(st.sampled_from([*"!=<>~()[\\'\",/@ 1m٣", "-l", "-f", "-n", "age", "size", "all", "pods"])).map(
    "".join
)


@given(words | st.text())
def test_a_filter_raises_only_its_own_error(text):
    try:
        passes = RowFilter(text, COLUMNS, COLUMNS)
    except KorvidError:
        return
    assert all(isinstance(passes(row), bool) for row in ROWS)


@given(words)
@example("age age")
def test_an_address_reads_back_from_its_own_text(text):
    try:
        address = Address.parse(f"pods {text}")
    except KorvidError:
        return
    assert Address.parse(str(address)) == address
