"""Taking a tool's change to the gate, and telling the model what came of it."""

import re
from collections.abc import Awaitable, Callable, Sequence

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.changes.change import Change, Outcome, Request, Status
from korvid.changes.follow import follow
from korvid.errors import KorvidError
from korvid.k8s.resources import SECRETS, Ref
from korvid.text.redact import MASK

FOLLOW_SECONDS = 120
# A server that cannot apply a patch quotes the whole object, which the gate read as the user.
_QUOTED_OBJECT = re.compile(
    r'Invalid value: (?:"?\{|"?map\[|[\w.]+\{|\[).*(?=: [^"{}]*$)|Invalid value: .{200,}', re.DOTALL
)


async def submit(scope: Scope, change: Change, asker: str) -> Result:
    if not (propose := scope.propose):
        raise KorvidError("nothing can be changed from here")
    requests = [step for step in change.steps if isinstance(step, Request)]
    if any(MASK in repr(step.body) for step in requests):
        raise KorvidError(f"that would overwrite a hidden value with {MASK}; patch only the fields that change")
    outcome = await decided(scope, change.targets or [asker], lambda: propose(change, asker))
    lines = [outcome.message, *(["The user edited it before approving."] if outcome.change is not change else [])]
    if outcome.status is Status.DONE and requests:
        lines.append(f"Afterwards: {(await follow(scope.own, outcome, seconds=FOLLOW_SECONDS)).text}")
    elif isinstance(outcome.response, str):
        lines.append(outcome.response)
    return Result("\n".join(lines), next(iter(change.targets), None))


async def decided(scope: Scope, about: Sequence[Ref | str], propose: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """The outcome of a change that was made; for any other, it raises what the model may be told."""
    # By object, so that what was declined is not asked for again through another tool.
    subjects = {f"{each} {each.namespace}" if isinstance(each, Ref) else each for each in about}
    if subjects & scope.declined:
        raise KorvidError("the user has already declined a change to that; do not propose it again")
    outcome = await propose()
    if outcome.ok:
        return outcome
    if outcome.status in (Status.DECLINED, Status.CANCELLED):
        scope.declined |= subjects
        raise KorvidError(f"{outcome.message}. Do not propose it again.")
    reason = _QUOTED_OBJECT.sub("Invalid value", outcome.message)
    if any(ref.resource == SECRETS for ref in outcome.change.targets) and "missing permission" not in reason:
        reason = "the server's words may quote the Secret, so they are withheld"
    raise KorvidError(f"{outcome.status}: {reason}")
