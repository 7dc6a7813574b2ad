from tests.harness.kube import deployment
from tests.harness.terminal import ENTER, ESC


def test_drilling_down_and_back_returns_to_the_same_row(kube, tui):
    kube.apply(deployment("api"), deployment("web", replicas=2))
    screen = tui("deploy", size=(80, 24))
    screen.see("api", "2/2", "live")
    screen.type("j", ENTER)
    screen.see("pods of deployment/web", "Running")
    assert "api-" not in screen.text
    screen.type(ENTER)
    screen.see("containers of pod/web-", "busybox:1")
    screen.type(ESC, ESC)
    screen.until(lambda: screen.cursor_row.split()[:2] == ["web", "2/2"])
