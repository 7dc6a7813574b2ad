"""Taking a tool's change to the gate, and telling the model what came of it."""

import re

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.changes.change import Change, Request, Status
from korvid.changes.follow import follow
from korvid.errors import KorvidError
from korvid.k8s.resources import SECRETS
from korvid.text.redact import MASK

FOLLOW_SECONDS = 120
# A server that cannot apply a patch quotes the whole object, which the gate read as the user.
_QUOTED_OBJECT = re.compile(
    r'Invalid value: (?:"?\{|"?map\[|[\w.]+\{|\[).*(?=: [^"{}]*$)|Invalid value: .{200,}', re.DOTALL
)


async def submit(scope: Scope, change: Change, asker: str) -> Result:
    if not scope.propose:
        raise KorvidError("nothing can be changed from here")
    requests = [step for step in change.steps if isinstance(step, Request)]
    if any(MASK in repr(step.body) for step in requests):
        raise KorvidError(f"that would overwrite a hidden value with {MASK}; patch only the fields that change")
    # By object, so that the same change is not asked for again through another tool.
    subjects = {f"{ref.resource.name}/{ref.namespace}/{ref.name}" for ref in change.targets} or {asker}
    if subjects & scope.declined:
        raise KorvidError("the user has already declined a change to that; do not propose it again")
    outcome = await scope.propose(change, asker)
    ref = next(iter(change.targets), None)
    if outcome.status in (Status.DECLINED, Status.CANCELLED):
        scope.declined |= subjects
        return Result(f"{outcome.status.upper()}: {outcome.message}. Do not propose it again.", failed=True)
    if not outcome.ok:
        secret = any(step.ref.resource == SECRETS for step in requests) and "missing permission" not in outcome.message
        reason = "the server's words may quote the Secret, so they are withheld" if secret else outcome.message
        return Result(f"{outcome.status.upper()}: {_QUOTED_OBJECT.sub('Invalid value', reason)}", failed=True)
    lines = [outcome.message, *(["The user edited it before approving."] if outcome.change is not change else [])]
    if outcome.status is Status.DONE and requests:
        lines.append(f"Afterwards: {(await follow(scope.own, outcome, seconds=FOLLOW_SECONDS)).text}")
    elif isinstance(outcome.response, str):
        lines.append(outcome.response)
    return Result("\n".join(lines), ref)
