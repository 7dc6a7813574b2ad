"""Tokens and money: what was spent, and how much more may be."""

import attrs

from korvid.agent.providers.base import Usage
from korvid.config.agent import AgentSettings, Prices
from korvid.errors import KorvidError


class BudgetSpent(KorvidError):
    pass


@attrs.define
class Spent:
    input: int = 0
    output: int = 0
    cached: int = 0
    estimated: bool = False  # some of it is korvid's count, since the server gave none

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def add(self, usage: Usage, *, estimated: bool) -> None:
        self.input += usage.input
        self.output += usage.output
        self.cached += usage.cached
        self.estimated |= estimated

    def cost(self, prices: Prices) -> float | None:
        """Dollars, if the user has given prices."""
        if prices.input is None or prices.output is None:
            return None
        cached = prices.input if prices.cached_input is None else prices.cached_input
        return ((self.input - self.cached) * prices.input + self.cached * cached + self.output * prices.output) / 1e6

    def price(self, prices: Prices) -> str:
        cost = self.cost(prices)
        return "" if cost is None else f" · {'~' * self.estimated}${cost:.{2 if cost >= 0.1 else 4}f}"

    def describe(self, prices: Prices) -> str:
        about, cached = "~" * self.estimated, f" ({short(self.cached)} cached)" if self.cached else ""
        return f"in {about}{short(self.input)}{cached} · out {about}{short(self.output)}{self.price(prices)}"


class Budget:
    def __init__(self, settings: AgentSettings) -> None:
        self.spent = Spent()
        self.limit = self._allowance = settings.max_tokens_per_session

    @property
    def share(self) -> float:
        return self.spent.tokens / self.limit

    def check(self) -> None:
        if self.share >= 1:
            raise BudgetSpent(
                f"{self.spent.tokens:,} tokens are spent, of {self.limit:,} (agent.max_tokens_per_session)"
            )

    def extend(self) -> None:
        """The user has agreed to as much again."""
        if self.share >= 1:
            self.limit = self.spent.tokens + self._allowance


def tokens_in(text: str) -> int:
    """An estimate. It goes by bytes, since other scripts cost more than Latin, and many models spend one on a digit."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return int(size / 3.5) + sum(map(text.count, "0123456789")) + 1


def characters_for(tokens: int, sample: str) -> int:
    """How much text like the sample fits."""
    return tokens * (len(sample) + 3) // tokens_in(sample)


def short(count: int) -> str:
    """`450`, `34.2k`, `1.2M`."""
    scale, unit = (1e6, "M") if count >= 1e6 else (1e3, "k") if count >= 1e3 else (1, "")
    return f"{round(count / scale, 1):g}{unit}"
