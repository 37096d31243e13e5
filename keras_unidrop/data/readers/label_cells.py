"""What a label's cell means: a class, a score, or several labels."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any

from keras_unidrop.errors import InputError

Label = str | tuple[str, ...]  # Multi-label data has a tuple, which may be empty.
Place = Callable[[str], str]  # Names the first row that has a cell.

# The cells of a column that says whether an example has one label.
SWITCHES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "x"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", ""), False),
}

_BLANK_LABELS = (
    " To leave such rows out, pass --skip-unlabelled. To learn from them, give the file to "
    "--unlabelled too."
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,. '’])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_BRACKETS = re.compile(r"\[.*\]|\{.*\}|\([^()]*\)")
_TYPED_LIST = re.compile(r"""\[\s*([\d\]]|(true|false|null|none|nan)\b)|.\s*["']""", re.IGNORECASE)
_NESTED = re.compile(r"""\[?\{(["']).*?\1\s*:|\[\s*[\[(]""")
_LIST_ITEM = re.compile(r""""(.*?)(?<!\\)"|'(.*?)'|([^\s,]+)""")
_ZERO_OR_ONE = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_NO_LABEL = re.compile(r"null|None|NaN|nan|0\.\d+")  # A missing value, or a probability.
_MARKS = ("[,;|]", "#", "/", r"\+", "&", " ")  # What may stand between labels.
_FLAGS = "--multi-label (multi_label=True in Python)"


def tidy_label(label: str) -> str:
    """A table with a blank cell is often saved with 1.0 where it had 1."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(label.split()))


def label_key(label: str) -> str:
    """Returns what the spellings of one label share, such as Yes, YES and yes."""
    return re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", label).casefold())


def as_score(label: str) -> float | None:
    """Returns a label as a number, with a decimal point or comma, or `None` if it is none."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def as_scores(labels: Sequence[str]) -> list[float] | None:
    """Returns the labels as numbers, or `None` if any is not one."""
    if all(map(_NUMBER.fullmatch, set(labels))):
        return [float(label.replace(",", ".")) for label in labels]
    return None


def _with_decimal_mark(cell: str, mark: str) -> str | None:
    """Returns a number without the marks between its thousands, or `None` if it is none."""
    cell = label_key(cell).replace("−", "-")
    match = _THOUSANDS.fullmatch(cell)
    if match and match[1] == mark:  # 1,150 with a decimal comma is in no more doubt as 1.150.
        return cell.replace(mark, ".") if _NUMBER.fullmatch(cell) else None
    cell = cell.replace(match[1], "") if match else cell
    return cell if _NUMBER.fullmatch(cell) and ",.".replace(mark, "") not in cell else None


def plain_numbers(cells: Collection[str], decimal: str | None, place_of: Place) -> dict[str, str]:
    """Maps the cells to plain numbers, if all are numbers with one and the same decimal mark."""
    readings = [{c: _with_decimal_mark(c, mark) for c in cells if c} for mark in decimal or ".,"]
    fitting: list[Any] = [reading for reading in readings if all(reading.values())]
    if decimal and not fitting and as_scores([*readings[0]]):
        odd = next(cell for cell, number in readings[0].items() if not number)
        raise InputError(f"{place_of(odd)}: {odd!r} does not have the decimal mark {decimal!r}.")
    doubts = [c for c in fitting[0] if fitting[0][c] != fitting[-1][c]] if fitting else []
    # Scores often have three decimals, so 1.150 is in doubt only beside the likes of 480.
    if doubts and ("," in doubts[0] or any(c.isdecimal() and int(c) > 10 for c in cells)):
        point, comma = (reading[doubts[0]] for reading in fitting)
        raise InputError(
            f"{place_of(doubts[0])}: {doubts[0]!r} may be {float(point):g} or {float(comma):g}. "
            "Name the decimal mark with --decimal (decimal= in Python): . or , in that order."
        )
    return fitting[0] if fitting else {}


def interpret(
    cells: Collection[str], title: str, multi_label: bool | None, decimal: str | None, at: Place
) -> dict[str, Label]:
    """Returns the label or labels that each of the distinct cells of a column stands for."""
    if nested := next(filter(_NESTED.match, cells), None):
        raise InputError(f"{at(nested)}: the label is an object or a span. Give a name or a list.")
    lists = {cell: items_of(cell) for cell in cells if _BRACKETS.fullmatch(cell) or not cell}
    has_several = any(len(items) > 1 for items in lists.values())
    has_three_ids = any(c.count(",") > 1 and not _THOUSANDS.fullmatch(c) for c in cells)
    are_ids = has_three_ids and all(re.fullmatch(r"(\d+(, ?\d+)*)?", cell) for cell in cells)
    # Without quotes, [a] may be a class's name. Not so if every cell is like it, and one is [a, b].
    are_bare_lists = len(lists) == len(cells) and (multi_label or has_several)
    if are_bare_lists or any(map(_TYPED_LIST.match, lists)):
        lists = _without_multi_hot({cell: lists.get(cell, [cell]) for cell in cells}, at)
        multi_label = {*map(len, lists.values())} != {1} if multi_label is None else multi_label
    elif multi_label or (multi_label is None and are_ids):
        lists, multi_label = _split(cells), True
    else:
        plain = plain_numbers(cells, decimal, at)
        lists = {cell: [plain.get(cell, cell)] if cell else [] for cell in cells}
        if multi_label is None and not (decimal and plain):
            _refuse_ambiguous(cells, title, bool(plain), at)
    if multi_label:
        return {cell: tuple(sorted({*map(tidy_label, x)} - {""})) for cell, x in lists.items()}
    for cell, labels in lists.items():
        if len(labels) != 1:
            problem = f"{cell!r} is {len(labels)} labels" if cell else "the label is blank"
            skip = "" if cell else _BLANK_LABELS
            raise InputError(f"{at(cell)}: {problem}. Each has one, except with {_FLAGS}.{skip}")
    # Among codes, which V58.6 or a third spelling 250.00 gives away, 250 and 250.0 are two classes.
    has_codes = any(re.match(r"[A-Z]\d+\.", cell) for cell in cells)
    has_codes |= any(f"{cell}.0" in cells and f"{cell}.00" in cells for cell in cells)
    return {cell: x[0] if has_codes else tidy_label(x[0]) for cell, x in lists.items()}


def items_of(cell: str) -> list[str]:
    """Returns the items of a list as JSON, Python, NumPy or SQL writes it, and else nothing."""
    if not _BRACKETS.fullmatch(cell):
        return []
    if _TYPED_LIST.match(cell):
        return ["".join(item) for item in _LIST_ITEM.findall(cell[1:-1])]
    return [item.strip(' "') for item in cell[1:-1].split(",") if item.strip()]


def _without_multi_hot(lists: dict[str, list[str]], place_of: Place) -> dict[str, list[str]]:
    """In rows of 0s and 1s, the places are the labels."""
    lengths = {len(items) for items in lists.values()}
    # A list of ids has no id twice.
    rows = [items for items in lists.values() if all(map(_ZERO_OR_ONE.fullmatch, items))]
    has_switches = len(rows) == len(lists) or any(len(set(items)) < len(items) for items in rows)
    is_multi_hot = len(lengths) == 1 and max(lengths) > 1 and has_switches
    for cell, items in lists.items():
        for item in items:
            if not _ZERO_OR_ONE.fullmatch(item) and (is_multi_hot or _NO_LABEL.fullmatch(item)):
                raise InputError(
                    f"{place_of(cell)}: the labels {cell:.60} have {item!r}. Give a list of names "
                    "or ids, or a 0 or 1 for each label."
                )
    if is_multi_hot:
        return {c: [str(i) for i, x in enumerate(lists[c]) if x[0] in "1tT"] for c in lists}
    return lists


def _split(cells: Collection[str]) -> dict[str, list[str]]:
    """Splits at the usual marks, or at one that could be in a name if its sides are labels too."""
    if any(re.search(_MARKS[0], cell) for cell in cells):
        mark = _MARKS[0]
    elif any(re.fullmatch(r"\d+( \d+)+", cell) for cell in cells):
        mark = " "
    else:
        mark = next((mark for mark in _MARKS if _several(cells, mark)), r"\b#\b")
    return {cell: re.split(mark, cell.strip("[]")) for cell in cells}


def _several(cells: Collection[str], mark: str) -> list[str]:
    """Returns the cells that split at this mark into labels that also come alone."""
    parts = {cell: [part.strip() for part in re.split(mark, cell)] for cell in cells}
    return [c for c, x in parts.items() if len(x) > 1 and all(x) and all(p in cells for p in x)]


def _refuse_ambiguous(cells: Collection[str], title: str, are_scores: bool, at: Place) -> None:
    several = [cell for mark in _MARKS for cell in _several(cells, mark)]
    other = "one class, pass --no-multi-label"
    if are_scores:  # 3,12 is a score if it stands beside 3,3 or 3,05, or all end as halves do.
        pairs = [cell for cell in cells if re.fullmatch(r"\d+,\d+", cell)]
        is_score = any(re.fullmatch(r"(\d+),(\1|0\d+)", cell) for cell in pairs)
        is_score |= all(cell.endswith((",0", ",5", ",25", ",75")) for cell in pairs)
        several = pairs if title in ("labels", "tags") else [] if is_score else several
        other = f"the score {''.join(several[:1]).replace(',', '.')}, pass --regression"
    if several and title not in ("score", "rating"):
        raise InputError(
            f"{at(several[0])}: {several[0]!r} looks like several labels. If so, pass {_FLAGS}. "
            f"If it is {other} (multi_label=False)."
        )
