"""How a file is to be read, and its cells as SQL, before they are given types."""

import gzip
import io
import json
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fluid.contract.parser import MAX_DEPTH
from fluid.core.errors import FluidError, Location, suggestion
from fluid.sql.quoting import file_list, literal

# `reader.options`: what settles a file that could be read in more than one way.


_ALIASES = {"delim": "delimiter", "sep": "delimiter", "date_format": "dateformat"}
_FOR_EVERY_FORMAT = {"dateformat", "timestampformat", "verbatim"}
_CHARACTERS = {"delimiter", "quote", "escape", "decimal_separator", "thousands"}


@dataclass(frozen=True, slots=True)
class Options:
    """Named as DuckDB's CSV reader names them, since contracts already use those names."""

    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    header: bool = True
    skip: int = 0
    footer: int | None = None
    """Our own option: the rows to leave out at the end. Unset, a last row of totals is refused."""
    encoding: str | None = None
    nullstr: str | None = None
    dateformat: str | None = None
    timestampformat: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    verbatim: bool = False
    """A program wrote the file: an empty row is a row of NULLs, and a JSON string is a string."""

    @property
    def changes_spelling(self) -> bool:
        return any((self.dateformat, self.timestampformat, self.decimal_separator, self.thousands))


def parse_options(given: Mapping[str, Any], format: str, where: Location | None) -> Options:
    known = [field.name for field in fields(Options)]
    values: dict[str, Any] = {}
    for written, value in given.items():
        key = _ALIASES.get(written, written)
        if key not in known:
            message = f"reader option {written!r} is not supported"
            raise _refusal(message, where, suggestion(str(written), known))
        if not _applies(key, format):
            raise _refusal(f"reader option {written!r} does not apply to {format}", where)
        values[key] = "\t" if value == "\\t" else value
        if wanted := _unmet_need(key, values[key]):
            raise _refusal(f"reader option {written!r} must be {wanted}, not {value!r}", where)
    return _consistent(Options(**values), where)


def _applies(key: str, format: str) -> bool:
    is_text = format != "parquet"
    return format in ("csv", "tsv") or key in _FOR_EVERY_FORMAT or (key == "encoding" and is_text)


def _unmet_need(key: str, value: object) -> str | None:
    if key in ("header", "verbatim"):
        return None if isinstance(value, bool) else "true or false"
    if key in ("skip", "footer"):
        return None if type(value) is int and 0 <= value < 2**31 else "a number of lines"
    if not isinstance(value, str) or "\0" in value:
        return "text"
    if key == "decimal_separator":
        return None if value in (".", ",") else "'.' or ','"
    if key in _CHARACTERS:
        fits = len(value) == 1 and value not in "\r\n" and not value.isalnum()
        return None if fits or (key, value) == ("quote", "") else "one punctuation mark or space"
    return "the name of a text encoding" if key == "encoding" and not _is_encoding(value) else None


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        return False
    return True


def _consistent(options: Options, where: Location | None) -> Options:
    for first, second in [("delimiter", "quote"), ("thousands", "decimal_separator")]:
        if getattr(options, first) and getattr(options, first) == getattr(options, second):
            raise _refusal(f"reader options {first!r} and {second!r} are the same", where)
    return options


def _refusal(message: str, where: Location | None, fix: str | None = None) -> FluidError:
    return FluidError("reader_option_invalid", message, location=where, fix=fix)


# A source's cells before any cast, in one shape for every format.


FOLDERS = "fluid_folders"


class RowsError(FluidError):
    """Rows cannot be read, or not without changing or guessing a value."""

    def __init__(self, message: str, location: Location | None, fix: str | None = None) -> None:
        super().__init__("rows_unreadable", message, location=location, fix=fix)


@dataclass(frozen=True, slots=True)
class Field:
    """One column of a source, as SQL expressions over its scan."""

    name: str
    text: str
    document: str
    """The cell as JSON text, for JSON, ARRAY and STRUCT columns."""
    own: tuple[str, str] | None = None
    """The cell and its DuckDB type, where the source has types."""
    guesses: tuple[str, ...] = ()
    """The types that its text may be found to have, if no contract declares one."""
    opening: str | None = None
    """`[` or `{`, if every value is an array or every value is an object."""
    localised: bool = False
    """A person may have spelled its numbers, with a decimal comma or with groups of digits."""
    delimiter: str | None = None
    """Of its CSV file. Where a comma parts the cells, it is hardly the decimal separator too."""

    @property
    def may_have_decimal_comma(self) -> bool:
        return self.delimiter not in (None, ",")

    @classmethod
    def typed(cls, name: str, cell: str, duckdb_type: str) -> "Field":
        text = f"CAST({cell} AS VARCHAR)"
        is_text = duckdb_type in ("VARCHAR", "JSON")
        document = text if is_text else f"CAST(to_json({cell}) AS VARCHAR)"
        return cls(name, text, document, (cell, duckdb_type))


@dataclass(frozen=True, slots=True)
class Scan:
    """Files and the SQL that reads their cells. Equal scans can be read as one."""

    fields: tuple[Field, ...]
    before: str
    after: str
    """The FROM clause, on either side of the list of files."""
    files: tuple[Path, ...] = field(compare=False)
    header: Location = field(compare=False)
    locate: Callable[[int, str], Location] = field(compare=False)
    """Where a cell is, by its row from 0 and its field's name."""
    find_fault: Callable[[], None] = field(default=lambda: None, compare=False)
    """Read slowly, and raise for what made DuckDB's scan fail."""
    is_columnar: bool = False
    """A scan sees no fault in a column that it does not ask for."""
    ends_in_totals: bool = field(default=False, compare=False)
    """Its last row looks like a spreadsheet's sums, and no option says what it is."""
    folders: tuple[tuple[str | None, ...], ...] = field(default=(), compare=False)
    """For each file, the values that its `key=value` folders give, as the list `FOLDERS`."""

    @property
    def source(self) -> str:
        files = file_list(list(self.files)) if self.files else ""
        if not self.folders:
            return self.before + files + self.after
        entries = (
            f"{literal(str(file))}: [{', '.join('NULL' if v is None else literal(v) for v in row)}]"
            for file, row in dict(zip(self.files, self.folders, strict=True)).items()
        )
        values = f"CAST(MAP {{{', '.join(entries)}}}[fluid_file] AS VARCHAR[])"
        source = f"{self.before}{files}, filename = 'fluid_file'{self.after}"
        return f"(SELECT *, {values} AS {FOLDERS} FROM {source})"


def folded(name: str) -> str:
    """A column's name as it is matched: in any case, and without stray spaces."""
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def refuse_repeated(names: Iterable[str], where: Location) -> None:
    seen = set()
    for name in names:
        if folded(name) in seen:
            raise RowsError(f"column {name!r} is named twice", where, "Rename or remove one.")
        seen.add(folded(name))


# The limits on a row file's shape, past which reading it would take all time or all memory.


_MIB = 2**20
_MOST_COLUMNS = 10_000
_MOST_GROWTH = 200
_FREE_GROWTH = 32 * _MIB

_FLAT = r'[^\[\]{}"]|"(?:[^"\\]|\\.)*"'
_SHALLOW = rf"(?:{_FLAT}|[\[{{]" * MAX_DEPTH + f"(?:{_FLAT})*" + r"[\]}])*" * MAX_DEPTH


def refuse_gzip_bomb(file: Path) -> None:
    """In a pass of its own, since DuckDB unpacks whatever it is given."""
    try:
        with file.open("rb") as packed, gzip.open(packed) as stream:
            while stream.read(_MIB):
                if stream.tell() > max(_FREE_GROWTH, _MOST_GROWTH * packed.tell()):
                    message = f"the file unpacks to over {_MOST_GROWTH} times its size"
                    raise RowsError(message, Location(file), "If that is right, unpack it first.")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RowsError(f"the file cannot be read: {error}", Location(file)) from error


def refuse_wide(columns: int, where: Location) -> None:
    if columns > _MOST_COLUMNS:
        message = f"the rows have more than {_MOST_COLUMNS:,} columns or nested keys"
        raise RowsError(message, where, "Write keys that are data as values, each in a row.")


def parsed_shape(structure: str | None, where: Location) -> Any:
    """What `json_group_structure` found."""
    refuse_wide((structure or "").count('":'), where)
    return json.loads(structure or "null")


def is_deep(document: str) -> str:
    """SQL: whether valid JSON nests past the limit. RE2 can tell without recursion."""
    short = f"strlen({document}) <= {2 * MAX_DEPTH}"
    return f"CASE WHEN {short} THEN false ELSE NOT regexp_full_match({document}, '{_SHALLOW}') END"


def too_deep(where: Location) -> RowsError:
    return RowsError(f"a value is nested over {MAX_DEPTH} levels deep", where, "Flatten it.")
