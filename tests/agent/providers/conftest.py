import os

import pytest


@pytest.fixture(autouse=True)
def nothing_real(monkeypatch, tmp_path):
    """No address of the user's, and a PATH on which no real program can be found."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_", "ANTHROPIC_", "OLLAMA_", "COPILOT_", "CLAUDE", "GH_")):
            monkeypatch.delenv(name)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("COPILOT_CLI_PATH", str(tmp_path / "bin/copilot"))
    monkeypatch.setenv("COPILOT_SKIP_CLI_DOWNLOAD", "1")
