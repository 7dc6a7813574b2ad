import json

import pytest


@pytest.fixture
def k9s(home):
    """Writes a file under the home folder, by default into k9s's config folder."""

    def write(name, content):
        path = home / (name if name.startswith(".") else f".config/k9s/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def audited(home):
    path = home / ".local/state/korvid/audit.jsonl"
    return lambda: [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
