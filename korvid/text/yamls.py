"""Reading the YAML that people write, and writing YAML that reads back the same everywhere."""

import re
from pathlib import Path
from typing import Any

import yaml

from korvid.errors import KorvidError

MOST_BYTES = 16 << 20
MOST_DEPTH = 100
MOST_NODES = 1_000_000

_TAG = "tag:yaml.org,2002:"
_ADVICE = {
    "cannot start any token": "; indent with spaces, not tabs; drop any ``` line; quote text that starts with a sign",
    "alias": "; put text that starts with * in quotes",
}


class YamlError(KorvidError):
    pass


def _resolvers(*kinds: str) -> dict[Any, Any]:
    return {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in kinds]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _TextLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers = _resolvers("null", "merge")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        self.flatten_mapping(node)
        # Keys are names, whatever they look like.
        node.value = [(_as_text(key), value) for key, value in node.value]
        return super().construct_mapping(node, deep)


def _as_text(node: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(_TAG + "str", node.value) if isinstance(node, yaml.ScalarNode) else node


class _TypedLoader(_TextLoader):
    yaml_implicit_resolvers = _resolvers("null", "merge", "bool", "int", "float")

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        # Kubernetes does not read 22:30 as a number in base 60.
        return node.value if ":" in node.value else yaml.SafeLoader.yaml_constructors[node.tag](self, node)


_TypedLoader.add_constructor(_TAG + "int", _TypedLoader.construct_number)
_TypedLoader.add_constructor(_TAG + "float", _TypedLoader.construct_number)


def load_all(data: bytes | str, source: str, *, typed: bool = False) -> list[Any]:
    """The documents that are not empty.

    Scalars stay text, so a name such as `007` or `no` survives and the reader converts by what it expects. With
    `typed`, as for manifests, numbers and booleans are read; dates never are.
    """
    if len(data) > MOST_BYTES:
        raise YamlError(f"{source} is larger than {MOST_BYTES >> 20} MB")
    try:
        _check_size(data, source)
        documents = yaml.load_all(data, _TypedLoader if typed else _TextLoader)
        return [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "".join(text for sign, text in _ADVICE.items() if sign in f"{error.context} {error.problem}")
        if "\xa0" in (data if isinstance(data, str) else data.decode(errors="replace")):
            advice += "; the file has a no-break space, as text pasted from a web page may: retype it"
        raise YamlError(f"{source}{line}: {error.problem}{advice}") from None
    except yaml.reader.ReaderError as error:
        raise YamlError(f"{source} is not UTF-8 text: {error.reason} at byte {error.position}") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise YamlError(f"{source} has a value that its YAML tag does not fit ({type(error).__name__})") from None


def load_mapping(path: Path) -> dict[str, Any]:
    """A settings file: one mapping, or nothing but comments."""
    try:
        with path.open("rb") as file:
            documents = load_all(file.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        raise YamlError(f"cannot read {path}: {error.strerror}") from None
    if len(documents) > 1:
        raise YamlError(f"{path} holds {len(documents)} YAML documents; merge them into one")
    if documents and not isinstance(documents[0], dict):
        raise YamlError(f"{path} must hold `key: value` lines")
    return documents[0] if documents else {}


def _check_size(data: bytes | str, source: str) -> None:
    """Count what aliases would expand to, without expanding them."""
    nodes = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            anchors[event.anchor] = MOST_NODES  # an alias to itself never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = nodes - before
        nodes += anchors.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MOST_DEPTH:
            raise YamlError(f"{source} nests deeper than {MOST_DEPTH} levels")
        if nodes > MOST_NODES:
            raise YamlError(f"{source} expands to more than {MOST_NODES:,} values")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else '"' if _OTHER_TYPE_ELSEWHERE.fullmatch(text) else None
        return self.represent_scalar(_TAG + "str", text, style)


# Plain text to PyYAML, but a boolean or a number to Go's parser.
_OTHER_TYPE_ELSEWHERE = re.compile(r"[yYnN]|[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|0o[0-7]+")
_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
