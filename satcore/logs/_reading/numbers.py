"""SQL that reads a cell as a number.

DuckDB's own casts read most cells. Only a cell that they refuse is searched for thousands marks,
a currency or a per-cent sign, so a clean file pays nothing for those.
"""

from satcore.logs._reading.cell import Cell
from satcore.logs._reading.request import Decimal

# The currencies that are often written in two ways, and the one sign that stands for both.
CURRENCY_SIGNS = {"us$": "$", "usd": "$", "eur": "€", "gbp": "£", "inr": "₹", "rs": "₹", "jpy": "¥"}

_SPACE = r"[\s\x{a0}\x{202f}]"
_CODES = "|aud|brl|cad|chf|cny|czk|dkk|hkd|huf|krw|mxn|nok|nzd|pln|sek|sgd|try|zar|zł|kč"
_UNIT = rf"%|[a-z]{{0,3}}\p{{Sc}}|usd|eur|gbp|inr|jpy|(?:kr|rs|rp)[.,]?{_CODES}"
_UNIT_AT_AN_END = f"^([+-]?)(?:{_UNIT}){_SPACE}*|{_SPACE}*(?:{_UNIT})$"
_GROUP_MARK = r"[,''\x{2019} \x{a0}\x{202f}]"  # '' is SQL for ', which the Swiss use
_GROUPED = rf"[+-]?([1-9]\d{{0,2}}({_GROUP_MARK}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\.\d*)?"
_BLANK = rf"{_SPACE}*[-\x{{2013}}\x{{2014}}]*{_SPACE}*"  # exports write dashes for "nothing"
NOT_MEASURED = r"nan?|#?n/a|null|none|<na>|#(div/0|value|ref|num|null)!|#name\?"

# What people and spreadsheets write for yes and true, and for no and false, outside English.
_YES = (
    "ja|j|oui|s[iíì]|sim|tak|ano|da|igen|kyllä|evet|да|так|はい|是|예|wahr|vrai|verdadero|verdadeiro"
    "|vero|waar|sant|sand|sann|tosi|prawda|pravda|igaz|doğru|истина"
)
_NO = (
    "nein|non|n[aã]o|nee|nej|nei|nie|ne|nu|nem|ei|hay[i\u0131]r|нет|ні|いいえ|否|아니[오요]|falsch"
    "|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis|yanl[i\u0131]ş|ложь"
)


def number_steps(
    name: str, cell: Cell, decimal: Decimal, *, in_any_language: bool = False
) -> dict[str, str]:
    """Steps that add the columns `name`_value, `name`_unit and `name`_blank.

    The value is NULL if the cell is no number. True and Yes are 1, and 25% is 0.25. The unit is
    the per-cent sign or the currency in lower case, and otherwise NULL. With `in_any_language`,
    Ja and VRAI are 1 too. A feature must not be read so, since "ja" may be one of its categories.
    """
    if cell.is_numeric:
        return {
            f"{name}_value": f"try_cast({cell.sql} AS DOUBLE)",
            f"{name}_unit": "NULL::VARCHAR",
            f"{name}_blank": f"{cell.sql} IS NULL",
        }
    text, plain, tidy = f"{name}_text", f"{name}_plain", f"{name}_tidy"
    bare, unit = f"{name}_bare", f"{name}_unit"
    swapped = f"translate({cell.text}, '.,', ',.')"
    trimmed = f"lower(trim(replace({text}, chr(8722), '-'), ' ' || chr(9) || chr(160)))"
    signed = rf"regexp_replace({trimmed}, '^\((.+)\)$', '-\1')"  # accountants write (5) for -5
    without_unit = rf"regexp_replace({tidy}, '{_UNIT_AT_AN_END}', '\1')"
    digits = f"""CASE WHEN regexp_full_match({bare}, '{_GROUPED}')
        THEN regexp_replace({bare}, '{_GROUP_MARK}', '', 'g') ELSE {bare} END"""
    word = f"""CASE WHEN regexp_full_match({tidy}, '{_YES}') THEN 1
        WHEN regexp_full_match({tidy}, '{_NO}') THEN 0 END"""
    return {
        text: cell.text
        if decimal == "."
        else f"CASE WHEN {cell.holds_text} THEN {swapped} ELSE {cell.text} END",
        plain: f"coalesce(try_cast({text} AS DOUBLE), try_cast({text} AS BOOLEAN)::DOUBLE)",
        tidy: f"CASE WHEN {plain} IS NULL THEN {signed} END",
        bare: f"CASE WHEN {plain} IS NULL THEN {without_unit} END",
        unit: f"""CASE WHEN {plain} IS NULL AND {bare} <> {tidy}
            THEN rtrim(regexp_extract({tidy}, '{_UNIT}'), '.,') END""",
        f"{name}_value": f"""coalesce(
            {plain},
            try_cast({digits} || if({unit} = '%', 'e-2', '') AS DOUBLE),
            try_cast({tidy} AS BOOLEAN)::DOUBLE,
            {word if in_any_language else "NULL"}
        )""",
        f"{name}_blank": f"""CASE WHEN {plain} IS NULL
            THEN regexp_full_match(coalesce({text}, ''), '{_BLANK}') ELSE false END""",
    }


def is_missing(name: str, cell: Cell) -> str:
    """SQL for whether a cell is blank, or says in a word such as NA that it was not measured."""
    has_word = f"regexp_full_match(lower(trim({cell.text})), '{NOT_MEASURED}')"
    return f"({name}_blank OR coalesce(isnan({name}_value), {has_word}))"


def doubts_decimal(name: str, cell: Cell, delimiter: str | None) -> str:
    """SQL for whether the cell might have a decimal comma, or a dot that marks thousands.

    A dot raises the doubt only between semicolons, beside a euro sign, or in a count like 12.000.
    """
    if cell.is_numeric:
        return "false"
    text = f"{name}_text"
    doubt = f"{name}_plain IS NULL AND (contains({text}, ',') OR {name}_unit = '€')"
    if delimiter == ";":
        doubt += f" OR contains({text}, '.')"
    elif name == "count":
        doubt += f" OR {text} LIKE '%.___'"
    return f"{cell.holds_text} AND ({doubt})"
