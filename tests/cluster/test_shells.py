import re
import signal
import termios

import pytest

from tests.cluster.reaching import NO_KUBECTL, approve, audited
from tests.harness.kube import pod
from tests.harness.relay import Relay
from tests.harness.terminal import DOWN, ENTER, ESC, ctrl

LEAVE = ctrl("]")


def with_second(manifest):
    containers = manifest["spec"]["containers"]
    containers.append(containers[0] | {"name": "second", "env": [{"name": "WHO", "value": "second"}]})
    return manifest


@pytest.fixture(scope="module")
def pods(module_kube):
    annotated = with_second(pod("annotated"))
    annotated["metadata"]["annotations"] = {"kubectl.kubernetes.io/default-container": "second"}
    piped = pod("piped", 'while read -r line; do echo "got $line"; done')
    piped["spec"]["containers"][0]["stdin"] = True
    bash = "printf '#!/bin/sh\\necho I am bash; exec sh' >/bin/bash; chmod +x /bin/bash; exec sleep 86400"
    bare = pod("bare", "rm /bin/sh; exec sleep 86400")
    module_kube.apply(pod("one"), with_second(pod("two")), annotated, piped, bare, pod("bash", bash))
    module_kube.wait_ready("pods", "--all")
    return module_kube


@pytest.fixture
def at(pods, tui):
    def start(name, *flags, **env):
        flags = flags if "--kubeconfig" in flags else (*flags, "--kubeconfig", pods.kubeconfig)
        screen = tui(f"pods /^{name}$", *flags, size=(80, 24), env=NO_KUBECTL | env)
        screen.until(lambda: name in screen.cursor_row)
        return screen

    return start


def has_size(screen, size):
    screen.type(f'until [ "$(stty size)" = "{size}" ]; do sleep 0.1; done; echo "is $(stty size)"', ENTER)
    screen.see(f"is {size}")


def test_a_shell_has_the_size_the_resizes_and_ctrl_c_and_is_audited(at, home):
    screen = at("one")
    screen.type("s")
    screen.see("Ctrl-] q returns", "/ #")
    has_size(screen, "24 80")
    screen.resize(100, 30)
    has_size(screen, "30 100")
    screen.type("sh -c 'echo asleep$((1+1)); exec sleep 999'", ENTER)
    screen.see("asleep2")
    screen.type(ctrl("c"))
    screen.see("^C")
    screen.type("exit 3", ENTER)
    screen.see("ended with code 3", "STATUS", "live")
    assert "asleep" not in screen.text
    [entry] = audited(home)
    assert (entry["target"]["name"], entry["outcome"]) == ("one", "allowed")
    assert "exec -it one -c main" in entry["command"]


def test_bash_is_preferred_and_a_vt100_is_announced(at):
    screen = at("bash", TERM="vt100")
    screen.type("s")
    screen.see("I am bash", "/ #")
    screen.type("echo is-$TERM", ENTER)
    screen.see("is-vt100")


@pytest.mark.parametrize(("name", "picks"), [("two", True), ("annotated", False)])
def test_the_container_is_the_annotated_or_the_picked_one(at, name, picks):
    screen = at(name)
    screen.type("s")
    if picks:
        screen.see("Which container")
        screen.type(DOWN, ENTER)
    screen.see("/ #")
    screen.type("echo in-$WHO", ENTER)
    screen.see("in-second")
    screen.type(LEAVE, "q")
    screen.see("closed", "live")


def test_an_image_with_no_shell_offers_debugging(at):
    screen = at("bare")
    screen.type("s")
    screen.see("has no shell", "Debug pod/bare", "ephemeral")


def test_read_only_refuses_and_a_protected_context_asks(at, write_config, home):
    screen = at("one", "--readonly")
    screen.type("s")
    screen.see("is read-only")
    write_config("protected_contexts: [admin]")
    screen = at("one")
    screen.type("s")
    screen.see("Approve: shell in pod/one")
    screen.pump(0.6)
    screen.type("admin", ENTER)
    approve(screen)
    screen.see("/ #")
    assert [entry["outcome"] for entry in audited(home)] == ["refused", "allowed"]


def test_attaching_to_a_process_with_no_terminal(at, pods):
    screen = at("piped")
    screen.type("a")
    screen.see("Ctrl-C detaches")
    screen.type("hellp\x7fo", ENTER)
    screen.see("got hello")
    screen.type(ctrl("c"))
    screen.see("detached", "live")
    assert pods.get("pod/piped")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_screen_returns_when_the_connection_drops(at, pods):
    with Relay(pods.settings["clusters"][0]["cluster"]["server"]) as relay:
        screen = at("one", "--kubeconfig", pods.variant("relayed", {"server": relay.url}))
        screen.type("s")
        screen.see("/ #")
        screen.type(r"printf '\033[?1000h\033[3;9r\033[7mset%s' up; sleep 999", ENTER)
        screen.see("setup")
        relay.cut()
        screen.see("the connection was lost", "STATUS", "live")
        assert 1000 << 5 not in screen.screen.mode
        assert not screen.cell("STATUS").reverse
        assert screen.lines[0].startswith(" korvid")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_shell_leaves_the_terminal_as_it_was(at, number):
    screen = at("one")
    screen.type("s")
    screen.see("/ #")
    screen.process.send_signal(number)
    assert screen.wait_exit() == 128 + number
    assert termios.tcgetattr(screen.device) == screen.initial_modes


def test_a_terminal_in_a_pane_scrolls_resizes_and_survives_a_flood(at):
    screen = at("one")
    screen.type(ctrl("t"))
    screen.see("shell in pod/one", "/ #", "Ctrl-] give the keys back", "STATUS")
    screen.type(r"seq 1 100; printf '\033[31mr%sd\033[m\n' e", ENTER)
    screen.see(re.compile("^red$", re.MULTILINE))
    assert screen.cell("red").fg == "red"
    screen.type(LEAVE, "g")
    screen.see("lines back", "seq 1 100")
    screen.type("z", ENTER)
    has_size(screen, "20 80")
    screen.type("yes 'a flood of output that nobody could read'", ENTER)
    screen.see("KB skipped")
    screen.type(ctrl("c"))
    screen.see(re.compile("^/ #$", re.MULTILINE))
    screen.type("exit 0", ENTER)
    screen.see("ended with code 0", "STATUS")
    screen.see_no("typing")


def test_a_terminal_outlives_a_view_on_top_and_ends_with_its_pane(at, pods):
    def processes():
        return pods("exec", "two", "-c", "main", "--", "ps")

    screen = at("two")
    screen.type(":terminal main", ENTER)
    screen.see("/ #")
    screen.type("KEPT=yes", ENTER, LEAVE, ":services", ENTER)
    screen.see("services(")
    screen.type(ESC, ENTER, "echo kept-$KEPT", ENTER)
    screen.see("kept-yes")
    screen.type("(trap '' HUP; exec sleep 777) & sleep 888", ENTER)
    screen.until(lambda: {"777", "888"} <= set(processes().split()))
    screen.type(LEAVE, ctrl("x"))
    screen.see("closed")
    screen.until(lambda: not re.search(r" (sh|sleep 888)$", processes(), re.MULTILINE))
    assert "sleep 777" in processes()


def test_keys_meant_for_a_terminal_that_was_cut_off_are_not_commands(at, pods):
    with Relay(pods.settings["clusters"][0]["cluster"]["server"]) as relay:
        screen = at("one", "--kubeconfig", pods.variant("relayed", {"server": relay.url}))
        screen.type(ctrl("t"))
        screen.see("/ #")
        relay.cut()
        screen.see("the connection was lost")
        screen.type(":quit", ENTER, LEAVE)
        screen.see("Ctrl-X close", "/ #")


def test_ctrl_c_in_a_borrower_ends_only_that_and_its_modes_are_undone(at, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text("#!/bin/sh\nstty -echo -icanon\necho paging\nexec sleep 999\n")
    editor.chmod(0o755)
    screen = at("one", EDITOR=editor, PATH="/bin:/usr/bin")
    screen.type("e")
    screen.see("paging")
    screen.type(ctrl("c"))
    screen.see("STATUS", "live")
    screen.process.terminate()
    assert screen.wait_exit() == 128 + signal.SIGTERM
    assert termios.tcgetattr(screen.device) == screen.initial_modes
