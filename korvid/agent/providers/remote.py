"""Models behind HTTP: where each provider is, its key, the stream and the retries."""

import contextlib
import email.utils
import itertools
import json
import os
import re
import time
from collections.abc import AsyncIterator
from urllib.parse import quote

import attrs
import httpx
import trio

from korvid.agent.providers.anthropic import Messages
from korvid.agent.providers.base import ContextOverflow, Listener, ProviderError, Reply, Request, Retrying, Sent
from korvid.agent.providers.gemini import Gemini
from korvid.agent.providers.ollama import Ollama
from korvid.agent.providers.openai import Chat, Responses
from korvid.agent.providers.wire import LONGEST_REPLY, Exchange, Transient, api_key, encode, failure, understood, worded
from korvid.config.agent import AgentSettings
from korvid.nursery.supervise import Backoff
from korvid.nursery.threads import in_thread
from korvid.observe.web import SetupError, endpoint, http_client, why_unreachable

RETRIES = 3
LONGEST_WAIT = 60


@attrs.frozen
class Service:
    protocol: type[Exchange]
    url: str = ""
    url_variable: str = ""
    key_variable: str = ""
    key_header: str = "Authorization"
    root: str = ""  # the path of the API on a server that is named without one


SERVICES = {
    "openai": Service(Responses, "https://api.openai.com", "OPENAI_BASE_URL", "OPENAI_API_KEY", root="/v1"),
    # No usual key: OpenAI's must not go to whichever server this is.
    "openai-compatible": Service(Chat, "", "OPENAI_BASE_URL", root="/v1"),
    "azure": Service(Responses, "", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "api-key", "/openai/v1"),
    "anthropic": Service(Messages, "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key"),
    "gemini": Service(
        Gemini, "https://generativelanguage.googleapis.com", "", "GEMINI_API_KEY", "x-goog-api-key", "/v1beta"
    ),
    "ollama": Service(Ollama, "http://127.0.0.1:11434", "OLLAMA_HOST"),
}


@contextlib.asynccontextmanager
async def connect(settings: AgentSettings, ca_bundle: str) -> AsyncIterator["Remote"]:
    try:
        client = await in_thread(http_client, ca_bundle)
    except SetupError as error:
        raise ProviderError(str(error)) from None
    async with client:
        yield Remote(settings, client)


def base_url(settings: AgentSettings) -> str:
    service = SERVICES[settings.provider]
    url = settings.base_url or os.environ.get(service.url_variable, "").strip() or service.url
    if not url:
        raise ProviderError(f"{settings.provider} needs an address: set agent.base_url or {service.url_variable}")
    if settings.provider == "ollama" and "://" not in url:  # as Ollama itself reads OLLAMA_HOST
        url = f"http://{url}" if re.search(r":\d+/?$", url) else f"http://{url}:11434"
    try:
        parts = endpoint(url)
    except SetupError as error:
        raise ProviderError(f"{'agent.base_url' if settings.base_url else service.url_variable}: {error}") from None
    # People paste the address with more or less of the API's own path.
    path = re.sub(r"/(chat/completions|responses|messages|api/chat)$", "", parts.path)
    if not service.root or settings.provider == "azure":
        path = re.sub(r"(/openai(/deployments/.*)?)?(/v1)?$", "", path) + service.root
    return parts._replace(path=path or service.root).geturl()


class Remote:
    def __init__(self, settings: AgentSettings, client: httpx.AsyncClient) -> None:
        self._settings, self._client = settings, client
        self._service = service = SERVICES[settings.provider]
        self._protocol, self._base, self._query = service.protocol, base_url(settings), ""
        self._host = endpoint(self._base).netloc
        if settings.provider == "azure" and settings.api_version:
            self._base = f"{self._base.removesuffix('/v1')}/deployments/{quote(settings.model, safe='')}"
            self._protocol, self._query = Chat, f"?api-version={quote(settings.api_version, safe='')}"
        self._key, self._key_source = api_key(settings, service.key_variable)
        if not self._key and service.key_variable and service.url.endswith(f"//{self._host}"):
            raise ProviderError(f"{settings.provider} needs a key, and {self._key_source} is not set")

    async def complete(self, request: Request, listen: Listener) -> Reply:
        backoff = Backoff(1, 8)
        for attempt in itertools.count():
            exchange = self._protocol(self._settings, request, listen)
            try:
                return await self._attempt(exchange, listen)
            except ProviderError as error:
                problem = worded(error, self._host, self._key)
                if not isinstance(error, Transient) or attempt == RETRIES or exchange.text or exchange.thinking:
                    raise problem from None
                wait = backoff.next_delay() if error.seconds is None else error.seconds
            if wait > LONGEST_WAIT:
                raise ProviderError(f"{problem} (it asks for a wait of {wait:.0f} s)")
            listen(Retrying(str(problem), wait))
            await trio.sleep(wait)
        raise AssertionError

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._protocol is Messages:
            headers["anthropic-version"] = "2023-06-01"
        name = self._service.key_header
        if self._settings.provider == "azure" and self._key.startswith("eyJ"):  # an Entra token
            name = "Authorization"
        if self._key:
            headers[name] = f"Bearer {self._key}" if name == "Authorization" else self._key
        return headers

    async def _attempt(self, exchange: Exchange, listen: Listener) -> Reply:
        url, body = self._base + exchange.path() + self._query, encode(exchange.body())
        silence = self._settings.timeout_seconds
        timeout = httpx.Timeout(silence, connect=min(silence, 10))
        listen(Sent(url, body))
        answered = False
        try:
            async with self._client.stream(
                "POST", url, content=body, headers=self._headers(), timeout=timeout
            ) as reply:
                answered = True
                if not reply.is_success:
                    raise await self._refusal(reply)
                await _read(reply, exchange)
        except httpx.ConnectTimeout:
            raise ProviderError("cannot connect: no answer") from None
        except httpx.TimeoutException:
            raise ProviderError(f"silent for {silence:g} s (agent.timeout_seconds)") from None
        except (httpx.ConnectError, httpx.ProxyError, httpx.InvalidURL) as error:
            raise ProviderError(f"cannot connect: {why_unreachable(error)}") from None
        except (httpx.HTTPError, OSError):
            if answered:
                raise ProviderError("the reply was cut off before its end") from None
            raise Transient("it closed the connection without a reply") from None
        with understood():
            return exchange.reply()

    async def _refusal(self, reply: httpx.Response) -> ProviderError:
        status, body = reply.status_code, b""
        if reply.is_redirect:
            return ProviderError(f"HTTP {status}: redirects are not followed; correct agent.base_url")
        async for chunk in reply.aiter_bytes():
            if len(body := body + chunk) > 65536:
                break
        said = text = body.decode(errors="replace")
        with contextlib.suppress(ValueError, RecursionError):
            said = json.loads(text)
        error = failure(said or reply.reason_phrase, f"HTTP {status}: ")
        passing = (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in text
        if isinstance(error, ContextOverflow) and status != 429:
            return error
        if {"true": True, "false": False}.get(reply.headers.get("x-should-retry", ""), passing):
            return Transient(str(error), _asked_wait(reply.headers, text))
        if status == 401:
            return ProviderError(
                f"{error} ({'the key is from' if self._key else 'no key is set in'} {self._key_source})"
            )
        return ProviderError(str(error))


def _asked_wait(headers: httpx.Headers, body: str) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)
    return float(delay[1]) if delay else None


async def _read(reply: httpx.Response, exchange: Exchange) -> None:
    """Server-sent events, or Ollama's JSON lines. Not httpx's `aiter_lines`, which also splits at U+2028."""
    marker = b"" if isinstance(exchange, Ollama) else b"data:"
    pending, opening, size, events = b"", b"", 0, 0

    def take(line: bytes) -> bool:
        nonlocal events
        if line.startswith(marker) and (data := line.removeprefix(marker).strip()):
            events += 1
            if data == b"[DONE]":
                exchange.ended |= isinstance(exchange, Chat)
                return True
            with understood():
                event = json.loads(data.decode(errors="replace"))
                if event.get("error") or event.get("type") == "error":
                    raise failure(event)
                exchange.feed(event)
        return False

    async for chunk in reply.aiter_bytes():
        opening = opening or chunk[:2000]
        if (size := size + len(chunk)) > LONGEST_REPLY:
            raise ProviderError(f"the reply is over {LONGEST_REPLY >> 20} MB")
        *lines, pending = (pending + chunk).split(b"\n")
        if any(map(take, lines)):
            return
    if pending.endswith((b"}", b"[DONE]")):
        take(pending)
    if opening and not events and "event-stream" not in reply.headers.get("content-type", ""):
        raise ProviderError(
            f"expected a stream of events (check agent.base_url), got {opening.decode(errors='replace')}"
        )
