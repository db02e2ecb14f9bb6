"""`policy.privacy.masking`. Secrets are bound to variables, so no SQL text or error holds one."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fluid.contract.model import Expose, Mask
from fluid.contract.types import Family
from fluid.core.context import Context
from fluid.core.errors import Location, needs_extra, suggestion
from fluid.engine.acquisition.cursors import Increment
from fluid.engine.acquisition.source import MaskingError
from fluid.engine.increments import START_AGAIN, Earlier
from fluid.engine.records import hashed_slowly, read_state, write_state
from fluid.engine.resolved import Landing
from fluid.engine.rules.columns import masked_form
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.quoting import file_list, identifier, literal

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# The parameter that renames the secret's variable, the usual variable, and the fewest bytes.
_SECRETS = {
    "hash": ("saltEnv", "FLUID_PII_HASH_SECRET", 16),
    "tokenize": ("keyEnv", "FLUID_PII_TOKENIZATION_KEY", 32),
    "encrypt": ("keyEnv", "FLUID_PII_ENCRYPTION_SECRET_KEY", 16),
}
MATCHABLE = ("hash", "tokenize")
"""The strategies that give one value one token, and no other value the same."""
_SEALED = "aesgcm:v1:"
_NONCE_BYTES = 12
_KEPT = {"keepFirst": 0, "keepLast": 4}
_MOST_KEPT = 64
_SHA256_BLOCK = 64
_BATCH_ROWS = 10_000


def check_masks(expose: Expose, increment: Increment | None) -> None:
    key = increment.merge_key if increment else ()
    seen = set()
    for mask in expose.masks:
        name, column = mask.column.lower(), expose.column(mask.column)
        _check_parameters(mask)
        if name in seen:
            raise _refused(mask, "has two rules")
        if column is None:
            names = [each.name for each in expose.columns]
            fix = (
                suggestion(mask.column, names) if names else "Declare each column that is to land."
            )
            raise _refused(
                mask, "is not declared, and beside a mask only declared columns land", fix
            )
        if column.type.family is not Family.TEXT:
            raise _refused(mask, f"is {column.type}, and masking gives text", "Declare it VARCHAR.")
        if increment and name == increment.field.lower():
            raise _refused(mask, "is the cursor, whose order masking would destroy")
        if mask.strategy not in MATCHABLE and name in map(str.lower, key):
            raise _refused(mask, "is in the key that rows are matched by", "Use hash or tokenize.")
        seen.add(name)


def secret_of(context: Context, mask: Mask) -> bytes:
    if mask.strategy not in _SECRETS:
        return b""
    parameter, usual, fewest = _SECRETS[mask.strategy]
    name = mask.params.get(parameter, usual)
    secret = os.fsencode(context.variables.get(name, ""))
    if not secret:
        raise _refused(mask, f"needs {name}, which is not set", f"Set {name}.")
    if mask.strategy == "encrypt":
        return _aes_key(mask, name, secret)
    if len(secret) < fewest:
        raise _refused(mask, f"needs at least {fewest} bytes in {name}")
    return secret


def masked(
    context: Context, cursor: Cursor, table: str, masks: Sequence[Mask], scratch: Path
) -> str:
    """A query of `table` with each rule applied."""
    cells, joins = [], ""
    for mask in masks:
        text, name = _text_of(table, mask), f"fluid_mask_{os.urandom(4).hex()}"
        secret = secret_of(context, mask)
        if mask.strategy == "encrypt":
            file = _mapped(cursor, table, text, _encrypter(secret, mask), scratch / name)
            joins += f" POSITIONAL JOIN {file} AS {name}"
            cell = f"{name}.mapped"
        elif mask.strategy == "mask":
            cell = _starred(text, *kept_by(mask))
        else:
            cell = (_hashed if mask.strategy == "hash" else _tokenized)(cursor, text, name, secret)
        cells.append(f"{cell} AS {identifier(mask.column)}")
    return _replacing(table, cells, joins)


def decrypted(
    context: Context, cursor: Cursor, table: str, masks: Sequence[Mask], scratch: Path
) -> str:
    """A query of `table` with these encrypted columns opened, since no two tokens are equal."""
    cells, joins = [], ""
    for index, mask in enumerate(masks):
        name, decrypt = f"fluid_clear_{index}", _decrypter(secret_of(context, mask), mask)
        file = _mapped(cursor, table, _text_of(table, mask), decrypt, scratch / name)
        joins += f" POSITIONAL JOIN {file} AS {name}"
        cells.append(f"{name}.mapped AS {identifier(mask.column)}")
    return _replacing(table, cells, joins)


def kept_by(mask: Mask) -> tuple[int, int]:
    """How many characters the strategy `mask` leaves at the start and at the end."""
    first, last = (mask.params.get(key, usual) for key, usual in _KEPT.items())
    return first, last


def changed_mask(column: str, how: str, where: Location) -> MaskingError:
    fix = f"Restore the earlier mask and secret, or {START_AGAIN}"
    return MaskingError(f"the earlier rows of column {column!r} landed {how}", where, fix)


def _text_of(table: str, mask: Mask) -> str:
    return f"CAST({table}.{identifier(mask.column)} AS VARCHAR)"


def _replacing(table: str, cells: list[str], joins: str) -> str:
    replaced = f" REPLACE ({', '.join(cells)})" if cells else ""
    return f"SELECT {table}.*{replaced} FROM {table}{joins}"


def _check_parameters(mask: Mask) -> None:
    if mask.strategy not in (*_SECRETS, "mask"):
        cause = f"has the strategy {mask.strategy}, which is not supported"
        raise _refused(mask, cause, "Use hash, tokenize, mask or encrypt.")
    known = _KEPT if mask.strategy == "mask" else _SECRETS[mask.strategy][:1]
    # A wrong value is never shown: it may be the secret itself.
    for key, value in mask.params.items():
        if key not in known:
            raise _refused(mask, f"has the unknown param {key!r}", f"Use {' or '.join(known)}.")
        if key in _KEPT and not (type(value) is int and 0 <= value <= _MOST_KEPT):
            raise _refused(mask, f"needs a whole number from 0 to {_MOST_KEPT} in {key}")
        if key not in _KEPT and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,127}", str(value)):
            raise _refused(mask, f"needs the name of a variable, in upper case, in {key}")


def _aes_key(mask: Mask, name: str, secret: bytes) -> bytes:
    try:
        key = base64.b64decode(
            secret.strip().replace(b"-", b"+").replace(b"_", b"/"), validate=True
        )
    except ValueError:
        key = b""
    if len(key) not in (16, 24, 32):
        raise _refused(mask, f"needs the base64 of 16, 24 or 32 bytes in {name}")
    return key


def _refused(mask: Mask, cause: str, fix: str | None = None) -> MaskingError:
    return MaskingError(f"column {mask.column!r} {cause}", mask.node.location, fix)


def _bound(cursor: Cursor, name: str, secret: bytes) -> str:
    cursor.execute(f"SET VARIABLE {name} = ?", [secret])
    return f"getvariable('{name}')"


def _hashed(cursor: Cursor, text: str, name: str, salt: bytes) -> str:
    return f"sha256({_bound(cursor, name, salt)} || encode({text}))"


def _tokenized(cursor: Cursor, text: str, name: str, key: bytes) -> str:
    """HMAC by its definition, since DuckDB has only the hash."""
    short = hashlib.sha256(key).digest() if len(key) > _SHA256_BLOCK else key
    inner, outer = (
        _bound(cursor, f"{name}_{pad}", bytes(b ^ pad for b in short.ljust(_SHA256_BLOCK, b"\0")))
        for pad in (0x36, 0x5C)
    )
    return f"left(sha256({outer} || unhex(sha256({inner} || encode({text})))), 32)"


def _starred(text: str, first: int, last: int) -> str:
    hidden = f"length({text}) - {first + last}"
    partly = f"left({text}, {first}) || repeat('*', {hidden}) || right({text}, {last})"
    return f"CASE WHEN {hidden} > 0 THEN {partly} ELSE repeat('*', length({text})) END"


def _cipher(key: bytes) -> "AESGCM":
    with needs_extra("masking", "The encrypt strategy"):
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    return AESGCM(key)


def _encrypter(key: bytes, mask: Mask) -> Callable[[str], str]:
    cipher = _cipher(key)

    def encrypt(text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + cipher.encrypt(nonce, text.encode(), mask.column.encode())
        return _SEALED + base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    return encrypt


def _decrypter(key: bytes, mask: Mask) -> Callable[[str], str]:
    cipher = _cipher(key)
    from cryptography.exceptions import InvalidTag

    def decrypt(token: str) -> str:
        try:
            sealed = base64.urlsafe_b64decode(token.removeprefix(_SEALED) + "==")
            nonce, rest = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
            return cipher.decrypt(nonce, rest, mask.column.encode()).decode()
        except (InvalidTag, ValueError):
            how = (
                "under another mask or secret" if token.startswith(_SEALED) else "without this mask"
            )
            raise changed_mask(mask.column, how, mask.node.location) from None

    return decrypt


def _mapped(cursor: Cursor, table: str, text: str, change: Callable[[str], str], file: Path) -> str:
    """The results in the table's order, through a file: a Python function in SQL needs numpy."""
    cursor.execute(f"SELECT {text} FROM {table}")
    with file.open("w", encoding="ascii") as stream:
        while batch := cursor.fetchmany(_BATCH_ROWS):
            stream.writelines(f"{json.dumps(v if v is None else change(v))}\n" for (v,) in batch)
    scan = f"read_json_objects({file_list([file])}, format = 'newline_delimited')"
    return f"(SELECT json ->> '$' AS mapped FROM {scan})"


# Whether a table's landed rows were masked as its new rows will be.
#
# Otherwise clear text would stay beside masked text, or one person would get two hashes. Each run
# records its masks under `.fluid/masks/`. Where there is no record, the rows must speak.


class MaskHistory(NamedTuple):
    file: Path
    masks: dict[str, Mask]
    fingerprints: dict[str, str]
    """Of each mask with its secret. Both are by the column's name in lower case."""
    location: Location

    @classmethod
    def of(cls, context: Context, folder: Path, landing: Landing) -> "MaskHistory":
        address = landing.table.address
        # The record must still be found when the project has moved.
        place = address if "://" in address else os.path.relpath(address, folder)
        name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
        masks = {mask.column.lower(): mask for mask in landing.expose.masks}
        fingerprints = {column: _fingerprint(context, name, mask) for column, mask in masks.items()}
        file = folder / ".fluid" / "masks" / f"{name}.json"
        return cls(file, masks, fingerprints, landing.expose.node.location)

    def check(self, cursor: Cursor, earlier: Earlier, offered: str) -> None:
        """`offered` is the source's rows under the present masks."""
        recorded = read_state(self.file).get("masks")
        for name in earlier.names:
            mask = self.masks.get(name.lower())
            was = None if recorded is None else recorded.get(name.lower())
            cell = identifier(name)
            if not (mask or was) or not _any(cursor, f"({earlier.sql}) WHERE {cell} IS NOT NULL"):
                continue
            if mask is None:
                raise changed_mask(name, "with a mask that it no longer has", self.location)
            has_form = f"regexp_full_match({cell}, {literal(masked_form(mask) or '')})"
            if _any(cursor, f"({earlier.sql}) WHERE NOT {has_form}"):
                raise changed_mask(name, "without this mask", mask.node.location)
            if was != self.fingerprints[name.lower()] and self._has_changed(
                cursor, earlier, offered, mask, is_recorded=recorded is not None
            ):
                raise changed_mask(name, "under another mask or secret", mask.node.location)

    def save(self) -> None:
        if read_state(self.file).get("masks") != self.fingerprints:
            write_state(self.file, {"masks": self.fingerprints})

    def _has_changed(
        self, cursor: Cursor, earlier: Earlier, offered: str, mask: Mask, *, is_recorded: bool
    ) -> bool:
        """The rows outrank the record, since another machine may have refreshed the table."""
        if mask.strategy == "encrypt":
            # Opening the landed values has tried the key.
            return False
        if mask.strategy not in MATCHABLE:
            return is_recorded
        cell = identifier(mask.column)
        if _any(cursor, f"({offered}) WHERE {cell} IN (SELECT {cell} FROM ({earlier.sql}))"):
            return False
        shared = {name.lower() for name, _ in shape_of(cursor, offered)} - self.masks.keys()
        plain = [n for n in earlier.names if n.lower() in shared and n not in earlier.unfilled]
        # No hash is the same, so a row that agrees in all else was hashed with another secret.
        return is_recorded or _any(
            cursor, f"({_texts(offered, plain, cell)} INTERSECT {_texts(earlier.sql, plain, cell)})"
        )


def _fingerprint(context: Context, salt: str, mask: Mask) -> str:
    if mask.strategy == "mask":
        return f"mask:{kept_by(mask)}"
    return f"{mask.strategy}:{hashed_slowly(salt, [secret_of(context, mask)])}"


def _texts(rows: str, names: Sequence[str], known: str) -> str:
    cells = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in names)
    return f"SELECT {cells} FROM ({rows}) WHERE {known} IS NOT NULL"


def _any(cursor: Cursor, rows: str) -> bool:
    return bool(cursor.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())
