"""Parse YAML and JSON files into nodes: contracts, overlays, manifests and scenarios."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from fluid.contract.nodes import Node, UnquotedDate
from fluid.core.errors import FluidError, Location

# Assembles nodes from a parser's events, within the limits that keep a hostile file cheap.


MAX_DEPTH = 100
MAX_NODES = 1_000_000
_CHARACTERS_IN_A_NODE = 64

_SURROGATE = re.compile("[\ud800-\udfff]")

MERGE = object()
"""The value of YAML's `<<` key."""


class RepeatedKey(NamedTuple):
    """A key written twice in one map. The last value is the one kept."""

    name: str
    first: Location
    last: Location


class Subtree(NamedTuple):
    """A finished node, with what it costs each time that an alias repeats it."""

    node: Node
    size: int
    height: int = 0


@dataclass(slots=True)
class _Open:
    node: Node
    size_before: int
    height: int = 1
    key: Node | None = None
    merged: dict[Any, Node] = field(default_factory=dict)


def size_of(value: object) -> int:
    """A long text counts as many values, since a digest or a bundle spells out each repeat."""
    return 1 + len(value) // _CHARACTERS_IN_A_NODE if isinstance(value, str) else 1


def syntax_error(message: str, location: Location, fix: str) -> FluidError:
    return FluidError("document_syntax", message, location=location, fix=fix)


def past_limit(what: str, location: Location) -> FluidError:
    return FluidError(
        "document_too_large",
        f"the document has more than {what}",
        location=location,
        fix="Make it smaller, or move rows and other bulk into files of their own.",
    )


def refuse_surrogate(value: object, location: Location) -> None:
    """An escape can put one in a string, and no file or terminal can take it."""
    if isinstance(value, str) and _SURROGATE.search(value):
        fix = "Write the character itself in place of the escape."
        raise syntax_error("a string holds half a surrogate pair", location, fix)


class TreeBuilder:
    def __init__(self) -> None:
        self.root: Node | None = None
        self.repeated_keys: list[RepeatedKey] = []
        self._open: list[_Open] = []
        self.size = 0
        self.has_refs = False

    @property
    def expects_key(self) -> bool:
        top = self._open[-1] if self._open else None
        return top is not None and top.key is None and isinstance(top.node.value, dict)

    def open(self, container: Node) -> None:
        self._open.append(_Open(container, self.size))
        self._count(container, size=1, height=0)

    def close(self) -> Subtree:
        top = self._open.pop()
        if top.merged:
            top.node.value = top.merged | top.node.value
        self._attach(top.node, top.height)
        return Subtree(top.node, self.size - top.size_before, top.height)

    def add(self, scalar: Node) -> None:
        self._count(scalar, size_of(scalar.text), height=0)
        self._attach(scalar, height=0)

    def repeat(self, subtree: Subtree) -> None:
        self._count(subtree.node, subtree.size, subtree.height)
        self._attach(subtree.node, subtree.height)

    def _count(self, node: Node, size: int, height: int) -> None:
        self.size += size
        if self.size > MAX_NODES:
            raise past_limit(f"{MAX_NODES:,} values once its aliases are expanded", node.location)
        if len(self._open) + height > MAX_DEPTH:
            raise past_limit(f"{MAX_DEPTH} levels of nesting", node.location)

    def _attach(self, node: Node, height: int) -> None:
        if not self._open:
            self.root = node
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.node.value, list):
            parent.node.value.append(node)
        elif parent.key is None:
            parent.key = _as_key(node)
        else:
            self._set(parent, parent.key, node)
            parent.key = None

    def _set(self, parent: _Open, key: Node, node: Node) -> None:
        if key.value is MERGE:
            parent.merged |= _merged_entries(node)
            return
        self.has_refs |= key.value == "$ref"
        entries = parent.node.value
        if key.value in entries:
            first = entries[key.value].location
            self.repeated_keys.append(RepeatedKey(str(key.text), first, key.location))
        # People look for a value at its key, which a nested block starts one line below.
        entries[key.value] = Node(node.value, node.file, key.line, node.text)


def _as_key(node: Node) -> Node:
    if isinstance(node.value, dict | list):
        fix = 'Quote a value that starts with a brace, as in "{{ env.NAME }}".'
        raise syntax_error("a map or list stands where a key is expected", node.location, fix)
    return node


def _merged_entries(node: Node) -> dict[Any, Node]:
    maps = node.value if isinstance(node.value, list) else [node]
    if not all(isinstance(item.value, dict) for item in maps):
        fix = "Give `<<` an alias of a map, or a list of such aliases."
        raise syntax_error("only maps can be merged", node.location, fix)
    return {key: child for item in reversed(maps) for key, child in item.value.items()}


# YAML 1.1 as PyYAML's safe loader reads it, but into nodes.
#
# We take the parser's events because its composer recurses in C: deep nesting would crash the
# process before any limit of ours could apply.


_TAG = "tag:yaml.org,2002:"
_PAIR_LISTS = (_TAG + "omap", _TAG + "pairs")
_CONTAINER_TAGS: dict[type, tuple[str | None, ...]] = {
    dict: (None, "!", _TAG + "map"),
    list: (None, "!", _TAG + "seq", *_PAIR_LISTS),
}
# Python converts no longer integer to text, and base 60 takes quadratic time to read.
_LONGEST_NUMBER = 2000
# A digest is defined by PyYAML's own parser. libyaml is ten times as fast, but it refuses a block
# of text that starts with a tab, skips a byte-order mark that starts a later line, and refuses the
# escape of a surrogate even in a value that is overridden.
_LIBYAML_DIFFERS = re.compile(r"^ +\t|\ufeff|\\(?:u|U0000)[dD][89a-fA-F]", re.MULTILINE)
_SIGNS_OF_A_DIFFERENCE = ("\t", "\ufeff", "\\u", "\\U")
# What comes along when YAML is copied from a page or a chat.
_PASTED = (
    ("```", "this line is a Markdown code fence", "Keep only the lines between the fences."),
    (
        r"[ -]*(?:[^\s:#]+:)?\xa0",
        "this line has a no-break space (U+00A0) where YAML needs a plain one",
        "Replace each no-break space with a plain space.",
    ),
)

_resolver: Any = yaml.resolver.Resolver()
_constructor = yaml.constructor.SafeConstructor()


def read_yaml(text: str, file: Path, tree: TreeBuilder) -> None:
    try:
        _read(text, _EventReader(file, tree))
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text, file) from error
    except yaml.reader.ReaderError as error:
        where = Location(file, text.count("\n", 0, text.find(chr(error.character))) + 1)
        fix = "Remove the character, and save the file as UTF-8."
        raise syntax_error(f"invalid YAML: {error.reason}", where, fix) from error


def _explained(error: yaml.MarkedYAMLError, text: str, file: Path) -> Exception:
    numbers = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
    where = Location(file, numbers[0])
    if "nesting depth" in str(error.problem):
        # libyaml looks far ahead for a key, and so meets its own limit before we meet ours.
        return past_limit(f"{MAX_DEPTH} levels of nesting", where)
    lines = text.split("\n", numbers[0])
    # A line that lacks its `: ` is often noticed only on the next.
    for number in (*numbers, numbers[0] - 1):
        for pattern, cause, fix in _PASTED:
            if 0 < number <= len(lines) and re.match(pattern, lines[number - 1]):
                return syntax_error(f"invalid YAML: {cause}", Location(file, number), fix)
    began = f" ({error.context} from line {numbers[-1]})" if error.context else ""
    fix = "Check the indentation (spaces, not tabs), quotes and brackets there."
    return syntax_error(f"invalid YAML: {error.problem}{began}", where, fix)


def _read(text: str, reader: "_EventReader") -> None:
    if any(sign in text for sign in _SIGNS_OF_A_DIFFERENCE) and _LIBYAML_DIFFERS.search(text):
        for event in _events_without_libyaml(text):
            reader.take(event)
        reader.refuse_surrogates()
    else:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            reader.take(event)


def _events_without_libyaml(text: str) -> Iterator[yaml.Event]:
    """Unlike libyaml, this parser does not check that an escape names a character."""
    parser: Any = yaml.SafeLoader(text)
    try:
        yield from iter(parser.get_event, None)
    except (ValueError, OverflowError) as error:
        problem = "found an escape that is no character"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=parser.get_mark()) from error


class _EventReader:
    def __init__(self, file: Path, tree: TreeBuilder) -> None:
        self._file = file
        self._tree = tree
        self._anchors: dict[str, Subtree] = {}
        self._starts: list[Any] = []
        self._shared: dict[Any, Any] = {}
        """One object for each text and line number. Rows repeat their keys thousands of times."""

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        line = self._shared.setdefault(line, line)
        match event:
            case yaml.ScalarEvent():
                event.value = self._shared.setdefault(event.value, event.value)
                node = Node(self._scalar(event, line), self._file, line, event.value)
                self._tree.add(node)
                if event.anchor:
                    self._anchors[event.anchor] = Subtree(node, size_of(node.text))
            case yaml.MappingStartEvent():
                self._open(event, Node({}, self._file, line))
            case yaml.SequenceStartEvent():
                self._open(event, Node([], self._file, line))
            case yaml.CollectionEndEvent():
                self._close()
            case yaml.AliasEvent():
                self._repeat(str(event.anchor), Location(self._file, line))
            case yaml.DocumentStartEvent() if self._tree.root:
                fix = "Keep one document in a file: remove this `---`."
                raise syntax_error("a second YAML document starts", Location(self._file, line), fix)

    def refuse_surrogates(self) -> None:
        for node in self._tree.root.walk() if self._tree.root else ():
            for value in (node.value, *node.entries):
                refuse_surrogate(value, node.location)

    def _open(self, event: Any, container: Node) -> None:
        if event.tag not in _CONTAINER_TAGS[type(container.value)]:
            raise _unsupported_tag(event.tag, container.location)
        self._starts.append(event)
        self._tree.open(container)

    def _close(self) -> None:
        start, subtree = self._starts.pop(), self._tree.close()
        if start.tag in _PAIR_LISTS:
            subtree.node.value[:] = [_pair(item) for item in subtree.node.value]
        if start.anchor:
            self._anchors[start.anchor] = subtree

    def _repeat(self, anchor: str, where: Location) -> None:
        if anchor not in self._anchors:
            fix = f"Define &{anchor} earlier and outside this value, or quote the `*`."
            raise syntax_error(f"the alias *{anchor} has no finished anchor", where, fix)
        self._tree.repeat(self._anchors[anchor])

    def _scalar(self, event: Any, line: int) -> Any:
        tag = event.tag
        if tag in (None, "!"):
            if not (tag == "!" or event.implicit[0]):
                return event.value
            tag = _implicit_tag(event.value)
        kind = tag.removeprefix(_TAG)
        if kind in ("str", "value"):
            return event.value
        if kind == "merge":
            return MERGE if self._tree.expects_key else event.value
        if kind == "timestamp":
            return _date_key(event.value) if self._tree.expects_key else UnquotedDate(event.value)
        return _typed_scalar(tag, event.value, Location(self._file, line))


@lru_cache(maxsize=4096)
def _implicit_tag(text: str) -> str:
    """Of an unquoted scalar. Most are the same few keys."""
    return str(_resolver.resolve(yaml.ScalarNode, text, (True, False)))


def _typed_scalar(tag: str, text: str, where: Location) -> Any:
    kind = tag.removeprefix(_TAG)
    if kind not in ("null", "bool", "int", "float"):
        raise _unsupported_tag(tag, where)
    if len(text) > _LONGEST_NUMBER:
        raise past_limit(f"{_LONGEST_NUMBER:,} characters in one number", where)
    try:
        return _constructor.yaml_constructors[tag](_constructor, yaml.ScalarNode(tag, text))
    except (ValueError, LookupError, OverflowError) as error:
        raise syntax_error(f"{text!r} is no valid {kind}", where, "Quote it.") from error


def _date_key(text: str) -> Any:
    """The digest spells a date key as Python does, so a real date must stand there."""
    with suppress(ValueError, AttributeError):
        return _constructor.construct_yaml_timestamp(yaml.ScalarNode(_TAG + "timestamp", text))
    return text


def _pair(item: Node) -> Node:
    if len(item.entries) != 1:
        raise syntax_error("a pair must be a map of one key", item.location, "Remove the tag.")
    [(key, value)] = item.entries.items()
    plain_key = key if isinstance(key, str | int | float | None) else UnquotedDate(key)
    return item.holding([item.holding(plain_key), value])


def _unsupported_tag(tag: str, where: Location) -> Exception:
    shown = tag.replace(_TAG, "!!")
    return syntax_error(f"the YAML tag {shown} is not supported", where, "Write a plain value.")


# JSON into nodes. The standard library judges the syntax, but it reports no lines.


_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]++')


def read_json(text: str, file: Path, tree: TreeBuilder) -> None:
    _check_syntax(text, file)
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "{[":
            tree.open(Node({} if token == "{" else [], file, line))
        elif token in "]}":
            tree.close()
        else:
            tree.add(_scalar(token, file, line))


def _check_syntax(text: str, file: Path) -> None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        fix = "JSON takes double quotes, no comments and no comma before a closing bracket."
        where = Location(file, error.lineno)
        raise syntax_error(f"invalid JSON: {error.msg}", where, fix) from error
    except RecursionError as error:
        raise past_limit(f"{MAX_DEPTH} levels of nesting", Location(file)) from error
    except ValueError as error:
        raise syntax_error("a number is too long to read", Location(file), "Quote it.") from error


def _scalar(token: str, file: Path, line: int) -> Node:
    value: Any = json.loads(token)
    refuse_surrogate(value, Location(file, line))
    return Node(value, file, line, value if isinstance(value, str) else token)


# From a YAML or JSON file to nodes. Contracts, overlays, manifests and scenarios all come here.


MAX_BYTES = 5 * 1024 * 1024
_LARGEST_CACHED = 256 * 1024
"""In bytes. A larger file is mostly rows, which their reader keeps for as long as it needs."""
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")


class Parsed(NamedTuple):
    root: Node
    """An empty file is an empty map."""
    repeated_keys: tuple[RepeatedKey, ...] = ()
    size: int = 0
    """In values, as `MAX_NODES` counts them."""
    has_refs: bool = False


def parse_file(file: Path) -> Parsed:
    return parse_bytes(read_document_bytes(file), file)


def parse_text_file(file: Path) -> Parsed:
    """The whole file as one string, with line ends as YAML would give them."""
    text = _decode(read_document_bytes(file), file).replace("\r\n", "\n").replace("\r", "\n")
    return Parsed(Node(text, file, 1, text))


def read_document_bytes(file: Path) -> bytes:
    """The file's content, cut one byte past the limit so that a huge file costs nothing."""
    if not file.is_file():
        message = "this is no regular file" if file.exists() else "there is no such file"
        raise FluidError("file_not_found", message, location=Location(file), fix="Check the path.")
    try:
        with file.open("rb") as stream:
            return stream.read(min(file.stat().st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise FluidError("file_unreadable", str(error.strerror), location=Location(file)) from error


def parse_bytes(content: bytes, file: Path) -> Parsed:
    """`file` picks the syntax and labels the nodes. The cache is by content, so never stale."""
    return (_parse_bytes if len(content) > _LARGEST_CACHED else _cached)(content, file)


@lru_cache(maxsize=4096)
def _cached(content: bytes, file: Path) -> Parsed:
    return _parse_bytes(content, file)


def _parse_bytes(content: bytes, file: Path) -> Parsed:
    text = _decode(content, file)
    suffix = file.suffix.lower()
    if suffix not in DOCUMENT_SUFFIXES:
        with suppress(FluidError):
            return _parse(text, file, as_json=True)
    return _parse(text, file, as_json=suffix == ".json")


def _parse(text: str, file: Path, *, as_json: bool) -> Parsed:
    tree = TreeBuilder()
    if text.strip():
        (read_json if as_json else read_yaml)(text, file, tree)
    if tree.root is None or tree.root.value is None:
        return Parsed(Node({}, file, 1))
    return Parsed(tree.root, tuple(tree.repeated_keys), tree.size, tree.has_refs)


def _decode(content: bytes, file: Path) -> str:
    if len(content) > MAX_BYTES:
        raise past_limit("5 MiB", Location(file))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        where = Location(file, content.count(b"\n", 0, error.start) + 1)
        raise syntax_error("the file is not UTF-8", where, "Save it as UTF-8.") from error
