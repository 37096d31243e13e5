"""What a label's cell means: a class, a score, or several labels."""

import re
from collections.abc import Callable, Collection, Sequence

from keras_unidrop.errors import InputError

Label = str | tuple[str, ...]  # Multi-label data has a tuple, which may be empty.

# The cells of a column that says whether an example has one label.
SWITCHES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "x"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", ""), False),
}

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_LIST = re.compile(r"""\[\s*((["'\d]|true|false|null|none|nan).*)?\]""", re.IGNORECASE)
_LIST_ITEM = re.compile(r""""(.*?)(?<!\\)"|'(.*?)'|([^\s,]+)""")
_ZERO_OR_ONE = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_NO_LABEL = re.compile(r"null|None|NaN|nan|0\.\d+")  # A missing value, or a probability.
_BETWEEN_LABELS = re.compile(r"[,;|]")
_FLAGS = "--multi-label (multi_label=True in Python)"


def tidy_label(label: str) -> str:
    """A table with a blank cell is often saved with 1.0 where it had 1."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(label.split()))


def as_score(label: str) -> float | None:
    """Returns a label as a number, with a decimal point or comma, or `None` if it is none."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def as_scores(labels: Sequence[str]) -> list[float] | None:
    """Returns the labels as numbers, or `None` if any is not one."""
    if all(map(_NUMBER.fullmatch, set(labels))):
        return [float(label.replace(",", ".")) for label in labels]
    return None


def interpret(
    cells: Collection[str], title: str, multi_label: bool | None, place_of: Callable[[str], str]
) -> dict[str, Label]:
    """Returns the label or labels that each of a column's distinct cells stands for.

    Args:
        cells: The distinct cells, in the order in which they first come.
        title: The column's name, in lower case.
        multi_label: Whether an example may have several labels, or `None` to find out.
        place_of: Names the first row with a cell.
    """
    if nested := next((cell for cell in cells if cell.startswith('{"')), None):
        raise InputError(f"{place_of(nested)}: the label is an object. Give a name or a list.")
    if any(map(_LIST.fullmatch, cells)):
        lists = _from_lists(cells, place_of)
        multi_label = (
            any(len(x) != 1 for x in lists.values()) if multi_label is None else multi_label
        )
    elif multi_label or (multi_label is None and _are_lists_of_ids(cells)):
        lists, multi_label = _split(cells), True
    else:
        lists = {cell: [cell] if cell else [] for cell in cells}
        if multi_label is None:
            _refuse_ambiguous(cells, title, place_of)
    if multi_label:
        return {cell: tuple(sorted({*map(tidy_label, x)} - {""})) for cell, x in lists.items()}
    for cell, labels in lists.items():
        if len(labels) != 1:
            problem = f"{cell!r} is {len(labels)} labels" if cell else "the label is blank"
            raise InputError(
                f"{place_of(cell)}: {problem}. Each example has one, except with {_FLAGS}."
            )
    return {cell: tidy_label(labels[0]) for cell, labels in lists.items()}


def _from_lists(cells: Collection[str], place_of: Callable[[str], str]) -> dict[str, list[str]]:
    """Reads lists as JSON, Python and NumPy write them. In rows of 0s and 1s, places are labels."""
    lists = {
        cell: ["".join(item) for item in _LIST_ITEM.findall(cell[1:-1])]
        if _LIST.fullmatch(cell)
        else [cell] * bool(cell)
        for cell in cells
    }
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
    if not is_multi_hot:
        return lists
    return {
        cell: [str(place) for place, item in enumerate(items) if item[0] in "1tT"]
        for cell, items in lists.items()
    }


def _are_lists_of_ids(cells: Collection[str]) -> bool:
    has_three = any(cell.count(",") > 1 and not re.search(r",\d{3},", cell) for cell in cells)
    return has_three and all(re.fullmatch(r"(\d+(, ?\d+)*)?", cell) for cell in cells)


def _split(cells: Collection[str]) -> dict[str, list[str]]:
    """Splits at punctuation, or at spaces if those cannot be part of the labels' names."""
    if any(map(_BETWEEN_LABELS.search, cells)):
        return {cell: _BETWEEN_LABELS.split(cell.strip("[]")) for cell in cells}
    words = {cell: cell.split() for cell in cells}
    several = [each for each in words.values() if len(each) > 1]
    at_spaces = any(all(word in cells or word.isdecimal() for word in each) for each in several)
    return words if at_spaces else {cell: [cell] for cell in cells}


def _refuse_ambiguous(cells: Collection[str], title: str, place_of: Callable[[str], str]) -> None:
    if as_scores([*filter(None, cells)]) is None:
        for cell, parts in _split(cells).items():
            if len(parts) > 1 and all(part.strip() and part.strip() in cells for part in parts):
                raise InputError(
                    f"{place_of(cell)}: {cell!r} looks like several labels. If so, pass {_FLAGS}. "
                    "If it is one class, pass --no-multi-label (multi_label=False)."
                )
        return
    pairs = [cell.split(",") for cell in cells if "," in cell]
    if not pairs or not all(re.fullmatch(r"(\d+(,[1-9]\d*|,0)?)?", cell) for cell in cells):
        return
    # Ids come both before and after the comma. Decimals have their own ending, or repeat a digit.
    seconds, firsts = {second for _, second in pairs}, {cell.split(",")[0] for cell in cells}
    shares_ids = 2 * len(seconds & firsts) >= len(seconds) and not seconds <= {"0", "5", "25", "75"}
    may_be_ids = title in ("labels", "tags") or (shares_ids and title not in ("score", "rating"))
    if may_be_ids and all(first != second for first, second in pairs):
        first, second = pairs[0]
        raise InputError(
            f"{place_of(f'{first},{second}')}: '{first},{second}' may be the two labels {first} "
            f"and {second}, or the score {first}.{second}. For labels pass {_FLAGS}, and for "
            "scores --regression (multi_label=False)."
        )
