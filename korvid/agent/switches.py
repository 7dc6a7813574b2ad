"""Whether anything of a context may go to a model. Every entry point asks here."""

from korvid.config.settings import Config
from korvid.errors import KorvidError

NO_PROVIDER = "no model is set up: set agent.provider in config.yaml, or KORVID_PROVIDER and KORVID_MODEL"


class AgentOff(KorvidError):
    pass


def why_off(config: Config, context: str) -> str:
    """Empty if the agent is allowed there."""
    agent = config.for_context(context).agent
    if not agent.enabled:
        return f"the agent is turned off in {context} (agent.enabled)"
    if agent.disable_in_protected and config.is_protected(context):
        return f"the agent is turned off in {context}, which is protected (agent.disable_in_protected)"
    return ""


def unavailable(config: Config, context: str) -> str:
    """Why nothing can be asked there; empty if something can."""
    try:
        provider = config.for_context(context).agent.with_environment().provider
    except KorvidError as error:
        return str(error)
    return why_off(config, context) or ("" if provider else NO_PROVIDER)
