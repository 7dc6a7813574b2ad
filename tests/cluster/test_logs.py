"""The log view, on a terminal."""

import base64
import re

import pytest

from tests.harness.kube import deployment, eventually, pod, pod_spec
from tests.harness.relay import Relay
from tests.harness.terminal import ENTER, ESC, ctrl

IDLE = "; exec sleep 86400"
ODD = (
    r"printf '\033[31mred\033[0m [x] \033[2J \033]52;c;aGk=\007after\ncaf\351\n';"
    r"head -c 200000 /dev/zero | tr '\0' x; printf 'END\nnext\n10%%\r100%%\r\nno newline'"
)
ORDERS = (
    "for i in $(seq 300); do l=info; [ $((i % 100)) = 50 ] && l=error;"
    r' echo "{\"level\":\"$l\",\"msg\":\"order $i done\",\"user\":\"u$i\",\"ms\":7}"; done'
)


def container(name, script, **fields):
    return pod_spec(script)["containers"][0] | {"name": name} | fields


@pytest.fixture(scope="module")
def shop(module_kube):
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    module_kube.apply(
        pod("odd", ODD, restartPolicy="Never"),
        pod("orders", ORDERS + IDLE),
        pod("burst", "seq 60000" + IDLE),
        pod("ticker", "i=0; while :; do i=$((i+1)); echo tick $i; usleep 30000; done"),
        pod(
            "stuck",
            initContainers=[
                container("proxy", "while :; do echo chatter; usleep 10000; done", restartPolicy="Always"),
                container("migrate", "echo no such table; exit 3"),
            ],
        ),
        pod("parts", "echo from main" + IDLE, initContainers=[container("setup", "echo from setup")]),
        deployment("web", "echo hello from $HOSTNAME" + IDLE, replicas=3),
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service},
    )
    module_kube.wait_ready("pod/orders", "pod/burst", "pod/ticker", "pod/parts")
    module_kube("rollout", "status", "deploy/web")
    for name, last in (("odd", "no newline"), ("orders", "order 300"), ("burst", "60000")):
        eventually(lambda: last in module_kube("logs", name, "--tail=1", check=False))  # noqa: B023
    return module_kube


@pytest.fixture(autouse=True)
def use_shop(shop, home, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(shop.kubeconfig))


def saved(screen, home):
    screen.type(ctrl("s"))
    screen.see("saved ")
    (path,) = (home / ".local/state/korvid/logs").iterdir()
    return path


def test_escapes_huge_lines_bad_bytes_and_progress_bars(tui, home):
    screen = tui("logs odd", size=(120, 50))
    screen.see("red [x]", "after", "caf\ufffd", "[clipped:", "\nnext\n100%\nno newline\n", "exited with code 0")
    assert screen.cell("red [x]").fg == "red"
    assert b"\x1b]52" not in screen.output
    path = saved(screen, home)
    heading, *lines = path.read_text().splitlines()
    assert heading.startswith("# korvid log, format 1: logs pod/odd")
    texts = [line.split(" ", 1)[1] for line in lines]
    assert texts[:6] == ["red [x]  after", "caf\ufffd", "x" * 200_000 + "END", "next", "100%", "no newline"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_format_fields_search_filter_and_copy(tui, home):
    screen = tui("pods /orders", size=(80, 24))
    screen.see("Running", "l logs")
    screen.type("l")
    screen.see("INFO  order 300 done  user=u300 ms=7", "300 lines", "live")
    screen.type("f")
    screen.see('{"level":"info","msg":"order 300 done"')
    screen.type("F", "ms", ENTER)
    screen.see("order 300 done  ms=7")
    screen.type("/", "error", ENTER)
    screen.see("match 3 of 3", "order 249 ", "ERROR order 250 ", "order 251 ", "paused")
    screen.type("N")
    screen.see("match 2 of 3", "order 150 ")
    screen.type("n", "n")
    screen.see("match 1 of 3", "order 50 ")
    screen.type(ESC, "&", "level=error", ENTER)
    screen.see("3 of 300 lines", "order 50 ", "order 250 ")
    assert "INFO" not in screen.text
    screen.type("c")
    screen.see("copied 3 lines")
    copied = base64.b64decode(re.findall(rb"\x1b\]52;c;([^\x1b]*)", screen.output)[-1]).decode()
    assert re.findall(r"order (\d+)", copied) == ["50", "150", "250"]
    assert saved(screen, home).read_text().count("order ") == 300
    screen.type(ESC)
    screen.see("order 300 ")
    screen.type("t", ESC)
    screen.see("pods(")


def test_scrolling_pauses_while_lines_keep_arriving(tui):
    screen = tui("logs ticker", size=(80, 24))
    screen.see("live")

    def count():
        return int(screen.until(lambda: re.search(r"([\d,]+) lines", screen.lines[1]))[1].replace(",", ""))

    screen.until(lambda: count() > 40)
    screen.type("k")
    screen.see("paused")
    screen.pump(0.3)
    held, before = screen.lines[2:22], count()
    screen.until(lambda: count() > before + 30)
    assert screen.lines[2:22] == held
    screen.type("G")
    screen.see_no("paused")
    screen.see_no(held[0] + "\n")


def test_a_cut_shows_as_reconnecting_and_then_live(tui, shop):
    with Relay(shop.settings["clusters"][0]["cluster"]["server"]) as relay:
        screen = tui("logs orders", env={"KUBECONFIG": shop.variant("relayed", {"server": relay.url})})
        screen.see("300 lines", "live")
        with relay.silenced():
            relay.cut()
            screen.see("reconnecting", "order 300")
        screen.see("300 lines  live")


def test_the_ring_counts_what_fell_out_and_the_tail_says_that_there_is_more(tui):
    screen = tui("logs burst", size=(80, 24))
    screen.see("5,000 lines", "\n60000\n", "live")
    screen.type("g")
    screen.see("only the last 5,000 lines", "1 reads all", "\n55001\n")
    screen.type("1")
    screen.see("50,000 lines", "10,000 older lines fell out", "\n60000\n")
    screen.type("g")
    screen.see("\n10001\n")


def test_a_crashing_init_container_is_in_view_beside_a_chatty_sidecar(tui, shop):
    def crashed():
        statuses = shop.get("pod", "stuck")["status"].get("initContainerStatuses", [])
        return any(each["restartCount"] for each in statuses)

    eventually(crashed)
    screen = tui("logs stuck", size=(80, 24))
    screen.see("no such table", "exited with code 3", "only migrate, which is failing")
    assert "chatter" not in screen.text
    screen.type("a")
    screen.see("proxy   │ chatter")
    screen.type("p")
    screen.see("previous logs", "ended", "no such table")
    assert "chatter" not in screen.text
    screen.type(ESC)
    screen.see("proxy   │ chatter", "live")


def test_every_kind_of_container_is_covered_and_enter_opens_one(tui, shop):
    screen = tui("pods /parts")
    screen.see("Running", "l logs")
    screen.type("l")
    screen.see(re.compile(r"setup +│ from setup\nmain +│ from main"))
    shop("debug", "parts", "--image=busybox:1", "--profile=general", "-c", "probe", "--", "echo", "from probe")
    screen.see("probe │ from probe")
    screen.type("p")
    screen.see("there is no previous run")
    screen.type(ESC, ENTER)
    screen.see("containers of", "setup")
    screen.type(ENTER)
    screen.see("logs pod/parts setup", "from setup")
    assert "from main" not in screen.text


def test_marked_rows_and_a_filtered_table_are_merged_with_prefixes_that_need_no_colour(tui):
    screen = tui("pods /web", size=(120, 24), env={"TERM": "vt100", "LANG": "C"})
    screen.until(lambda: screen.text.count("Running") == 3)
    screen.type(" ", "j", " ", "l")
    screen.see("2 lines  2 pods")
    assert len(re.findall(r"(web-\S+) +\| hello from \1", screen.text)) == 2
    screen.type(ESC, ESC, "L")
    screen.see("3 lines  3 pods")


def test_a_folder_that_cannot_be_written_gives_a_message(tui, home):
    (home / ".local/state/korvid").mkdir(parents=True)
    (home / ".local/state/korvid/logs").touch()
    screen = tui("logs orders search=u150")
    screen.see("match 1 of 1", "order 150 ")
    screen.type(ctrl("s"))
    screen.see("cannot save to", "order 150 ")


@pytest.mark.parametrize("target", ["deploy/web", "svc/web", "app=web"])
def test_without_a_terminal_it_prints_what_kubectl_does(korvid, shop, target):
    expected = shop("logs", "-l", "app=web", "--prefix").replace("[pod/", "[").splitlines()
    assert sorted(korvid("logs", target).stdout.splitlines()) == sorted(expected)


def test_in_all_namespaces_a_name_is_found_unless_it_is_ambiguous(korvid, kube, shop):
    assert "from main" in korvid("logs", "parts", "namespace=all", env={"KUBECONFIG": shop.kubeconfig}).stdout
    assert "no namespace has pod/nosuch" in korvid("logs", "nosuch", "namespace=all").stderr
    kube.apply(deployment("web", replicas=0))
    refused = korvid("logs", "deploy/web", "namespace=all")
    assert refused.returncode and "say which" in refused.stderr and not refused.stdout


def test_pods_past_the_cap_are_named(korvid, shop, write_config):
    write_config("logs: {max_pods: 2}")
    result = korvid("logs", "deploy/web")
    names = {each["metadata"]["name"] for each in shop.get("pods", "-l", "app=web")["items"]}
    (left_out,) = names - set(re.findall(r"from (\S+)", result.stdout))
    assert f"1 left out, past logs.max_pods: {left_out}" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("logs nope", "there is no pod nope"),
        ("logs orders db", "has no container 'db'"),
        ("logs orders -c main", "logs takes no -c"),
        ("logs orders since=soon", "not a past time"),
        ("logs sa/default", "selects no pods"),
    ],
)
def test_mistakes_get_a_message(korvid, line, message):
    result = korvid(line)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
