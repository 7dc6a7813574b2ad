"""A tail's state in words: whether it is live, and what it lacks."""

from collections.abc import Sequence

from korvid.errors import explain
from korvid.k8s.follower import Follower
from korvid.k8s.tail import Tail
from korvid.text.lines import Span


def state(tail: Tail) -> Span:
    followers = tail.followers
    if tail.watch_problem or any(each.problem for each in followers):
        return "error", "reconnecting"
    if not tail.loaded:
        return "dim", "loading…"
    if not tail.window.follows:
        return "dim", "ended"
    return ("warn", "nothing running") if all(each.idle for each in followers) else ("ok", "live")


def unread(tail: Tail, most_names: int | None) -> list[Span]:
    """The pods and containers whose lines are not coming."""
    notices = []
    if problem := tail.watch_problem:
        notices.append(("error", explain(problem)))
    elif failed := [each for each in tail.followers if each.problem]:
        notices.append(("error", f"cannot read {_some(list(map(_name, failed)), most_names)}: {failed[0].problem}"))
    if names := [name for _, name in tail.left_out]:
        notices.append(("warn", f"{len(names):,} left out, past logs.max_pods: {_some(names, most_names)}"))
    return notices


def why_empty(tail: Tail) -> list[str]:
    if not tail.pods:
        return ["no pods" + "; they are followed as they come" * tail.window.follows]
    waiting = [each for each in tail.followers if not each.state.id][:10]
    states = [f"{_name(each)} has not started: {each.state.container.state}" for each in waiting]
    return ["no lines" + " yet" * tail.window.follows, *states]


def _name(follower: Follower) -> str:
    return f"{follower.source.name}/{follower.source.container}"


def _some(names: Sequence[str], most: int | None) -> str:
    named = names[:most]
    return ", ".join(named) + (f" and {len(names) - len(named):,} more" if len(named) < len(names) else "")
