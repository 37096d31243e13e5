"""The files in inputs/, which are model-written, and what any translator must keep of them."""

import re
from pathlib import Path

import keras_unidrop as ud

INPUTS = Path(__file__).with_name("inputs")
# For each line, the parts that its translation has once each, in this order.
KEPT = {
    "signs.de": ["-15", "£300", "417.35 €", "+49 30 555 0100", "25 m²", "½", "9–17"],
    "values.de": [
        *("-5", "-250", "+49 170 1234567", "< 100", "250 €", "10,000", "1.250", "03.04.2025"),
        *("😀", "", "", "{name}|{count}", "%s|%d", "<b>|</b>"),
        "550e8400-e29b-41d4-a716-446655440000",
    ],
    "format_fields.de": ["{name}", "%s", "%(user)s", "{0}|{1}", "{name}"],
    "inline_tags.de": ["<b>|</b>", "<i>|</i>", "<br/>"],
    "other_scripts.de": ["東京", "Москва", "⭐", "⏰"],
    "soft_hyphens.de": ["", "", ""],
}


def lines_of(name):
    return list(ud.data.read_lines(INPUTS / name))


def assert_kept(translator, name):
    lines = lines_of(name)
    found = translator.translate(lines)
    for text, kept in zip(found, KEPT[name], strict=True):
        parts = [part for part in kept.split("|") if part]
        assert [text.count(part) for part in parts] == [1] * len(parts), text
        assert sorted(parts, key=text.index) == parts, text
    if name == "soft_hyphens.de":
        assert found == translator.translate([re.sub("[\u00ad\u200e]", "", s) for s in lines])
