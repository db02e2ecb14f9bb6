"""Numbers and dates as people spell them, parsed in SQL. Each expression is NULL, never a guess."""

from typing import NamedTuple

from fluid.sql.quoting import literal

# Small pieces of SQL that the casts share.


def let(name: str, value: str, body: str) -> str:
    """Name a value inside an expression, so that only the rows which reach it pay for it."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def trimmed(text: str) -> str:
    return f"trim({text}, ' \t\r\n\u00a0')"


# Dates and times as people spell them, as SQL over text. Each is NULL rather than a guess.


ISO_DAY = r"\d{4}-\d\d-\d\d"
ISO_CLOCK = r"\d\d:\d\d:\d\d(\.\d{1,6})?"
NUMERIC_DAY = r"^(\d\d?)[/. -]+(\d\d?)[/. -]+(\d{4})\b"

_CLOCK = r"(\d\d?:\d\d(?::\d\d(?:\.\d{1,6})?)?)0*\s*([AaPp][Mm])?"
_ZONE = r"(?:Z|z|UTC|GMT)?(?:([+-])(\d\d):?([0-5]\d)?)?"
_MOMENT = rf"^(.+?)(?:(?:[Tt]|,?\s+){_CLOCK}\s*{_ZONE})?$"
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+"
_NAMED_MONTH = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]


class DateSpelling(NamedTuple):
    order: str | None = None
    """Whether `01/02/2026` has the "day" or the "month" first, if other dates say."""
    dateformat: str | None = None
    timestampformat: str | None = None

    def instant(self, text: str) -> str:
        """`text`, already trimmed, as a TIMESTAMP in UTC."""
        names = "['day', 'clock', 'half', 'sign', 'hours', 'minutes']"
        minutes = "TRY_CAST(p.hours AS INTEGER) * 60 + coalesce(TRY_CAST(p.minutes AS INTEGER), 0)"
        offset = f"to_minutes(coalesce(if(p.sign = '-', -1, 1) * ({minutes}), 0))"
        clock = f"if(p.clock = '', TIME '00:00', {_time('p.clock', 'p.half')})"
        parts = f"regexp_extract({text}, '{_MOMENT}', {names})"
        general = let("p", parts, f"{self._day('p.day')} + {clock} - {offset}")
        if not self.timestampformat:
            return general
        return f"coalesce({_formatted(text, self.timestampformat)}, {general})"

    def _day(self, text: str) -> str:
        if self.dateformat:
            iso = f"if(regexp_full_match({text}, '{ISO_DAY}'), TRY_CAST({text} AS DATE), NULL)"
            return f"coalesce(CAST({_formatted(text, self.dateformat)} AS DATE), {iso})"
        dated = f"regexp_replace({text}, '{_WEEKDAY}', '')"
        bare = rf"regexp_replace({dated}, '(\d)(st|nd|rd|th)\b', '\1')"
        split = rf"regexp_replace({bare}, '^((?:19|20)\d\d)(\d\d)(\d\d)$', '\1 \2 \3')"
        words = f"regexp_replace({split}, '[/.,\\s-]+', ' ', 'g')"
        # strptime takes `26` for the year 26.
        day = rf"""CAST(CASE
            WHEN regexp_matches(w, '{NUMERIC_DAY}') THEN {self._numeric_day("w")}
            WHEN regexp_matches(w, '^\d{{4}} ') THEN try_strptime(w, ['%Y %m %d', '%Y %b %d'])
            WHEN regexp_matches(w, '[a-zA-Z].* \d{{4}}$') THEN try_strptime(w, {_NAMED_MONTH})
            END AS DATE)"""
        return let("w", words, day)

    def _numeric_day(self, words: str) -> str:
        day, month = (f"try_strptime({words}, '{form} %Y')" for form in ("%d %m", "%m %d"))
        if self.order:
            return day if self.order == "day" else month
        return f"CASE WHEN {day} <> {month} THEN NULL ELSE coalesce({day}, {month}) END"


def shows_order(text: str, order: str) -> str:
    """Whether `text` is a date only in this order."""
    day, month = r"(1[3-9]|2\d|3[01])", "(0?[1-9]|1[0-2])"
    first, second = (day, month) if order == "day" else (month, day)
    return rf"regexp_matches({text}, '^{first}[/. -]+{second}[/. -]+\d{{4}}\b')"


def time_of_day(text: str) -> str:
    parts = f"regexp_extract({text}, '^{_CLOCK}$', ['clock', 'half'])"
    return let("p", parts, _time("p.clock", "p.half"))


def _time(clock: str, half: str) -> str:
    forms = "['%I:%M %p', '%I:%M:%S %p', '%I:%M:%S.%f %p']"
    twelve_hour = f"CAST(try_strptime({clock} || ' ' || {half}, {forms}) AS TIME)"
    return f"if({half} = '', TRY_CAST({clock} AS TIME), {twelve_hour})"


def _formatted(text: str, form: str) -> str:
    moment = f"CAST(try_strptime({text}, {literal(form)}) AS TIMESTAMP)"
    return let("m", moment, "if(year(m) >= 100, m, NULL)")


# Numbers as people spell them, as SQL over text. Each expression is NULL rather than a guess.


PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?"
NOT_FINITE = r"(?i)[+-]?\.?(nan|inf|infinity)"
DOT_OR_GROUP = r"[+-]?[1-9]\d{0,2}\.\d{3}"
"""`25.000` is twenty-five, or twenty-five thousand."""
_SPACES = " '\u00a0\u202f\u2009\u2019"


class NumberSpelling(NamedTuple):
    point: str = "."
    groups: str = _SPACES
    """What may stand between groups of three digits."""
    doubts_dot: bool = False
    """Nothing says whether the dot of `25.000` is a point."""

    @classmethod
    def with_point(cls, point: str, thousands: str | None = None) -> "NumberSpelling":
        return cls(point, thousands or _SPACES + (",.".replace(point, "")))

    def plain(self, text: str) -> str:
        """`text`, already trimmed, with a decimal point and no groups."""
        signed = f"replace({text}, '\u2212', '-')"
        groups = "[" + "".join(rf"\x{{{ord(mark):x}}}" for mark in self.groups) + "]"
        grouped = rf"[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{self.point}]\d*)?"
        ungrouped = PLAIN.replace(r"\.", f"[{self.point}]")
        doubt = f"WHEN regexp_full_match({signed}, '{DOT_OR_GROUP}') THEN NULL" * self.doubts_dot
        return f"""CASE {doubt}
            WHEN regexp_full_match({signed}, {literal(f"{ungrouped}|{grouped}")})
            THEN replace(regexp_replace({signed}, {literal(groups)}, '', 'g'), '{self.point}', '.')
            END"""


def shows_point(text: str, point: str) -> str:
    """Whether `text` is a number only if `point` is its decimal separator."""
    mine, other = f"[{point}]", "[" + ",.".replace(point, "") + "]"
    fraction = rf"[+\x{{2212}}-]?[\d{_SPACES}]*{mine}\d+([eE][+-]?\d+)?"
    could_be_grouped = rf"[+\x{{2212}}-]?[1-9]\d{{0,2}}{mine}\d{{3}}"
    grouped = rf"[+\x{{2212}}-]?\d{{1,3}}({other}\d{{3}})+({mine}\d+|{other}\d{{3}})"
    return (
        f"(regexp_full_match({text}, {literal(f'{fraction}|{grouped}')})"
        f" AND NOT regexp_full_match({text}, '{could_be_grouped}'))"
    )


def places_needed(plain: str) -> str:
    """The digits after the point that hold the number exactly: negative for 1200."""
    mantissa = f"regexp_extract({plain}, '^[^eE]*')"
    digits = f"replace({mantissa}, '.', '')"
    return rf"""CASE WHEN NOT regexp_matches({mantissa}, '[1-9]') THEN 0 ELSE
        strlen(split_part({mantissa}, '.', 2)) - strlen({digits}) + strlen(rtrim({digits}, '0'))
        - {exponent(plain)} END"""


def exponent(plain: str) -> str:
    return f"coalesce(TRY_CAST(regexp_extract({plain}, '[eE](.*)', 1) AS INTEGER), 0)"


def is_abbreviated(plain: str) -> str:
    """`1.23457E+11` is how a spreadsheet saves a long id, with its last digits gone."""
    fraction = rf"strlen(regexp_extract({plain}, '\.(\d+)E\+', 1))"
    return f"({fraction} BETWEEN 1 AND {exponent(plain)} - 1)"


def significant(plain: str) -> str:
    """The digits of a number, less the zeros at both ends."""
    return f"trim(regexp_replace({plain}, '[eE].*|[+.-]', '', 'g'), '0')"


def survives_double(plain: str) -> str:
    """Whether the nearest double prints as this number: briefly, to 17 digits, or in full."""
    value = f"TRY_CAST({plain} AS DOUBLE)"
    forms = [f"CAST({value} AS VARCHAR)", f"printf('%.16e', {value})", f"printf('%.0f', {value})"]
    return f"({significant(plain)} IN ({', '.join(map(significant, forms))}))"


def in_full(cell: str) -> str:
    """A float as text. A large one prints with its last digits as zeros, unless asked so."""
    is_large = f"abs({cell}) >= {2**24} AND abs({cell}) < 1e38 AND {cell} = floor({cell})"
    return f"if({is_large}, printf('%.0f', CAST({cell} AS DOUBLE)), CAST({cell} AS VARCHAR))"


def keeps_numbers(before: str, after: str) -> str:
    """Whether JSON text that went through DuckDB, which parses to doubles, has each digit still."""
    return (
        rf"CASE WHEN regexp_matches({before}, '[\d.]{{16}}|\d[eE][+-]?\d{{3}}')"
        f" THEN {_past_double(before)} <= {_past_double(after)} ELSE true END"
    )


def _past_double(document: str) -> str:
    """How many numbers of the JSON text no double holds."""
    bare = rf"""regexp_replace({document}, '"(?:[^"\\]|\\.)*"', '', 'g')"""
    numbers = rf"regexp_extract_all({bare}, '\d[\d.eE+-]*')"
    return f"len(list_filter({numbers}, lambda number: NOT {survives_double('number')}))"
