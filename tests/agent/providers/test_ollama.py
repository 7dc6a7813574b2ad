"""The four protocols that Ollama speaks, against the real server and a real, tiny model."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from korvid.agent.providers.base import ContextOverflow, ProviderError, Request, Text, User
from tests.agent.providers.talking import QUESTION, answered, ask, joined
from tests.harness import cluster

INSTALLED = cluster.TOOLS / "ollama"
each_protocol = pytest.mark.parametrize("provider", ["ollama", "openai-compatible", "openai", "anthropic"])


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if not (INSTALLED / "installed").exists():
        pytest.skip("Ollama is not installed: run tests/harness/install.sh")
    folder, url = tmp_path_factory.mktemp("ollama"), f"http://127.0.0.1:{cluster.free_port()}"
    shutil.copytree(INSTALLED / "weights", folder / "weights")
    shutil.copy(Path(cluster.__file__).with_name("Modelfile"), folder)
    settings = {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "4096"}
    options = {"cwd": folder, "env": {"HOME": str(folder), "TMPDIR": str(folder), **settings}}
    program = INSTALLED / "bin/ollama"
    with open(folder / "log", "wb") as log:
        server = subprocess.Popen([program, "serve"], stdout=log, stderr=log, start_new_session=True, **options)
    try:
        while subprocess.run([program, "list"], capture_output=True, **options).returncode:
            assert server.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        created = subprocess.run([program, "create", "m"], capture_output=True, text=True, **options)
        assert created.returncode == 0, created.stderr[-500:]
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder)


@each_protocol
async def test_a_call_its_result_and_a_streamed_answer(ollama, provider):
    limits = {"context_window": 4096, "max_output_tokens": 24}
    reply = await ask(provider, ollama, **limits)
    assert [(call.name, call.arguments) for call in reply.message.calls] == [("get_logs", {"name": "web"})]
    events = []
    answer = await ask(provider, ollama, answered(QUESTION, reply), events.append, **limits)
    assert "ready" in answer.message.text == joined(events, Text)
    assert reply.usage.input > 50
    assert 0 < answer.usage.output <= 24


@each_protocol
async def test_a_model_that_is_not_there(ollama, provider):
    with pytest.raises(ProviderError, match=r"HTTP 404: model .absent. not found"):
        await ask(provider, ollama, model="absent")


async def test_too_long_a_history_is_refused_and_never_silently_cut(ollama):
    request = Request("s", [User("a word " * 3000), User("why?")])
    with pytest.raises(ContextOverflow):
        await ask("ollama", ollama, request, context_window=4096)


def test_a_whole_turn_with_korvids_own_tools(ollama, korvid, write_config):
    write_config(f"agent: {{provider: ollama, model: m, base_url: '{ollama}'}}")
    done = korvid("ask", "--demo", "why?")
    assert "> get_logs" in done.stderr
    assert "ready" in done.stdout
