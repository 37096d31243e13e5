"""The one rule for what a translator copies. Such a piece of text is called a literal.

There are three kinds, as the model must treat them differently:

- A number, with its sign and unit. Dates, times and telephone numbers count as numbers.
- A name, which stands for a word: a format field, an address, a code, an emoji, or a word with a
  letter that the model has not seen.
- A mark, which stands between words: a tag, or punctuation that the model has hardly seen.
"""

import tensorflow as tf

from keras_unidrop.data.text import patterns
from keras_unidrop.data.text.patterns import BRACES, CUT, EMOJI, QUOTES, TAG
from keras_unidrop.dropout.vocabulary import UNSPACED

# `mark` puts one of these on both sides of each literal.
KINDS = NUMBER, NAME, MARK = "\x02", "\x03", "\x04"
LITERAL = f"[{NUMBER}-{MARK}][^{NUMBER}-{MARK}]*[{NUMBER}-{MARK}]"
# At the edge of a mark's text, this says that the space beside it is ours and must go again.
GLUE = "\x05"
# The model sees these itself at first, as grammar depends on them: "1 day", "May 3rd".
SMALL_NUMBER = "[0-9]{1,2}"

_SYMBOL = "\x06"  # Around a symbol, until it has joined a number or become a name.
_OPEN, _CLOSE = "\x07", "\x08"  # Around a token whose kind is not decided yet.
_ALWAYS_SEEN = " .,:;!?'’\"-"
_STARTS_NO_LITERAL = " ,:;!?'’\"-„“”«»–—…¿¡()。，、？！"

_URL_CHARACTER = "0-9A-Za-zÀ-ÖØ-öø-ӿ"  # Latin, Greek and Cyrillic: Chinese may follow at once.
_URL = (
    rf"(?:[A-Za-z]+://|mailto:|www\.|(?:[a-z0-9-]+\.)+[a-z]{{2,}}/|\d+(?:\.\d+){{3}}/)"
    rf"(?:[{_URL_CHARACTER}!#-'*-/:;=?@_|~]*"
    rf"(?:[{_URL_CHARACTER}#%&+/=_~-]|\([{_URL_CHARACTER}%,._-]*\)))+"
)
_FIELD = "|".join(
    (
        BRACES,
        r"%(?:\(\w+\)|\d+\$)?[-+#0]?\d*(?:\.\d+)?l{0,2}(?:[sdifuxXgcr]\b|@)|%\w+%|%\d+|%%",
        r"&#?\w+;|\\[nrt]|`[^`]+`",
    )
)
_SIGN = "[-+−–±]"
_RUN = rf"(?:\d+(?:[,:'’–]\d+)*|[^\pZ\pP\pS\pC{UNSPACED}]|[_\x{{200c}}\x{{200d}}])+"
_JOINED = rf"(?:[-./@+\\=]{_RUN})*"
_TELEPHONE = r"(?:[+0]\d+|\(\d{3,}\) ?\d+)(?: ?\(\d+\) ?\d+|[ /-]\d+)+"
_FIRST_DIGITS = rf"(?:{_SIGN}\p{{Sc}}?)?(?:\d{{1,3}}(?: \d{{3}})+\b|\.?\d+)"
_AMOUNT = rf"(?:{_TELEPHONE}|{_FIRST_DIGITS})(?:[,:'’–]\d+)*(?:{_RUN})?"
_TOKEN = f"{TAG}|{_FIELD}|{_URL}|(?:{_AMOUNT}|[@#°]?{_RUN}|\\$[A-Za-z_]\\w*){_JOINED}"

_NUMBER = rf"(?:{_SIGN}\p{{Sc}}?)?[.(]?\pN(?:[\pN .,:/'’–()-]*\pN)?"
_CURRENCY = "EUR|USD|GBP|CHF|JPY|CNY|CAD|AUD|INR"
_SI_UNIT = "[kMGTmµμcdnh]?(?:m|g|l|L|W|Wh|V|A|Ah|Hz|B|iB|bit|Pa|J|N|cal)|[mµμn]s|h|min|t"
_UNIT = rf"(?:{_SI_UNIT})[²³]?(?:/(?:{_SI_UNIT}|s)[²³]?)?|°[CF]|{_CURRENCY}"
_INSIDE = f"[^{_OPEN}{_CLOSE}]"
_APART = rf"{_OPEN}\1{_CLOSE}{_OPEN}\2{_CLOSE}"
_AS_NAME = rf"\1{NAME}\2{NAME}"
_VERSION = r"\d+(?:\.\d+)+"
_SHORT_FRACTION = r"\d+\.\d\d?"  # Left as it is, this cannot be taken for thousands.
_BEFORE_A_NAME = rf"(?:{_CLOSE} {_OPEN}\p{{Lu}}\pL+|{_OPEN}(?i:section|chapter|figure|table|step))"
_NOT_LATIN = r"[^\PL\p{Latin}]"
# Tokens that are a number or a code with a word written on to it. They are taken apart.
_JOINED_WORDS = (
    (rf"\pL{{2,}}\.|{_CURRENCY}|{_NOT_LATIN}+-?", rf"\d{_INSIDE}*"),  # ca.5, EUR1,200, و3
    (_NUMBER, rf"{_UNIT}|[se]|{_NOT_LATIN}{_INSIDE}*"),  # 5kg, 1990s, 3명이
    (_NUMBER, r"[-/]\pL[\pL/²³-]*"),  # 5-Sterne-Hotel, 1.200/Monat
    # 3rd, 2.000Euro, 1.500PS. But "12ab" may be hexadecimal, and "3D" and "4K" are codes.
    (_NUMBER, r"(?:[a-f]+[g-zß-ÿ]|[g-zß-ÿ]\p{Ll}|\p{Lu}\p{Ll}{2})[\pL/-]*"),
    (r"\d+(?:[.,]\d+)*(?:,\d+|\.\d{3})", r"\pL[\pL/-]*"),
    (rf"{_INSIDE}*\d[A-Z]*", r"(?:-\p{Lu}\p{Ll}{2,})+"),  # A380-Pilot, 3D-Drucker
    (rf"{_CURRENCY}|[kMGm]?[gWB]", r"/\pL{4,}"),  # The rest of 1,5kg/Stück
)


def _token(pattern: str) -> str:
    return f"{_OPEN}({pattern}){_CLOSE}"


def _one_of(characters: str) -> str:
    """Returns the inside of a character class."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)


def mark(sentences: tf.Tensor, letters: str | None, symbols: str = "") -> tf.Tensor:
    """Puts its kind on both sides of each literal in tidy text, and sets marks off from words.

    Args:
        sentences: A vector of strings.
        letters: Those that the model has seen, or `None` for all.
        symbols: The other characters that it has often seen.
    """
    seen_letters = r"\pL\pM" if letters is None else _one_of(letters)
    seen = seen_letters + _one_of(_ALWAYS_SEEN + symbols)
    # Most sentences have nothing but words and everyday punctuation, and are skipped.
    punctuation = (c for c in _ALWAYS_SEEN + symbols if c in _STARTS_NO_LITERAL)
    simple = seen_letters + _one_of("".join(punctuation))
    is_simple = tf.strings.regex_full_match(sentences, rf"(?:[{simple}]|\.+(?:[ \"“”]|$))*")
    rules = [*_token_rules(seen_letters, "&" in symbols), *_character_rules(seen), *_SPACING_RULES]
    return patterns.only_where(~is_simple, sentences, lambda text: patterns.rewritten(text, rules))


def _token_rules(seen_letters: str, has_escapes: bool) -> list[tuple[str, str]]:
    """Cuts the text into tokens, such as words, and decides what each of them is."""
    joiners = r"\x{200c}\x{200d}"
    return [
        (r"(\p{Latin})[´`](\p{Ll}\p{Ll}?\b)", r"\1'\2"),  # "geht`s" opens no code.
        (_TOKEN, rf"{_OPEN}\0{_CLOSE}"),
        (_token(TAG), rf"{MARK}\1{MARK}"),
        # Tags that open together, or close together, stay together. Each pass joins pairs.
        *[(rf"({MARK}<{end}[^{MARK}]*){MARK}{MARK}(<{end})", r"\1\2") for end in ("/", "[^/]")] * 3,
        (_token(_URL), rf"{NAME}\1{NAME}"),
        # Corpora that Moses has tokenised write their punctuation so.
        *[(_token("&(?:quot|apos);"), r"\1")] * has_escapes,
        *((f"{_OPEN}({first})({second}){_CLOSE}", _APART) for first, second in _JOINED_WORDS),
        # Only its neighbours tell "version 2.100", "with Python 3.11" or "5.30 pm" from an amount.
        (rf"({_OPEN}(?i:versi\pL+|release|build){_CLOSE} ){_token(_VERSION)}", _AS_NAME),
        (rf"{_token(_SHORT_FRACTION)}( ?{_OPEN}(?i:[ap]\.?m){_CLOSE})", rf"{NAME}\1{NAME}\2"),
        (_token(_NUMBER), rf"{NUMBER}\1{NUMBER}"),
        (rf"{_OPEN}(l){_CLOSE}(['’])", r"\1\2"),  # French "l'an" has no litre.
        (rf"{NUMBER}( ?){_token(_UNIT)}", rf"\1\2{NUMBER}"),
        (rf"({_BEFORE_A_NAME}{_CLOSE} ){NUMBER}({_SHORT_FRACTION}){NUMBER}", _AS_NAME),
        # The spaces in "5 100-Euro-Scheine" and "555 123 4567" may part two numbers.
        (rf"{NUMBER}(\d+(?: \d+)+){NUMBER}({_OPEN}-| {NUMBER})", rf"{NAME}\1{NAME}\2"),
        (_token(r"[\pL-]{2,}(?:\.[\pL-]+)*\.[a-z]{2,4}"), rf"{NAME}\1{NAME}"),  # Hosts and files.
        (_token(f"[{seen_letters}{joiners}./+=-]+"), r"\1"),  # Words for the model.
        (f"[{_OPEN}{_CLOSE}]", NAME),
    ]


def _character_rules(seen: str) -> list[tuple[str, str]]:
    """Marks the rare characters that are left, and joins literals that belong together."""
    symbol = rf"{_SYMBOL}([\pS%‰§#][^{_SYMBOL}]*){_SYMBOL}"
    return [
        (rf"{LITERAL}|[^{seen}][\pM\x{{200d}}\x{{e0020}}-\x{{e007f}}]*", rf"{_OPEN}\0{_CLOSE}"),
        (_token(LITERAL), r"\1"),
        (_token(rf"[\pS%‰§#]{_INSIDE}*"), rf"{_SYMBOL}\1{_SYMBOL}"),
        (_token(rf"\pP{_INSIDE}*"), rf"{MARK}\1{MARK}"),
        (f"[{_OPEN}{_CLOSE}]", NAME),
        (rf"{_SYMBOL}{_SYMBOL}", ""),
        # A symbol belongs to the number that it touches, or else to one beside it.
        (rf"{symbol}{NUMBER}", rf"{NUMBER}\1"),
        (rf"{NUMBER}( ?){symbol}", rf"\1\2{NUMBER}"),
        (rf"{symbol} {NUMBER}", rf"{NUMBER}\1 "),
        # One that touches a word, as in "C++", is punctuation.
        (rf"(\pL){symbol}", rf"\1{MARK}\2{MARK}"),
        (rf"{symbol}(\pL)", rf"{MARK}\1{MARK}\2"),
        (_SYMBOL, NAME),
        (rf"{NAME}( ?){NAME}", r"\1"),
    ]


# With a space beside each mark, the words around it get their usual subwords.
_SPACING_RULES = [
    (f"{MARK}{MARK}", f"{GLUE}{MARK} {MARK}{GLUE}"),
    (rf"(\pL\pM*|[\pN{NUMBER}{NAME}]){MARK}", rf"\1 {MARK}{GLUE}"),
    (rf"{MARK}([\pL\pN{NUMBER}{NAME}])", rf"{GLUE}{MARK} \1"),
    # A script without spaces does not show whether a translation needs one outside an element.
    (f"([{UNSPACED}] {MARK}){GLUE}(<[^/])", r"\1\2"),
    (f"({MARK}{GLUE}?</[^{MARK}{GLUE}]*){GLUE}({MARK} [{UNSPACED}])", r"\1\2"),
]


def glued(text: tf.Tensor) -> tf.Tensor:
    """Removes the spaces that `mark` added."""
    return tf.strings.regex_replace(text, f"[ {GLUE}]*{GLUE} *", "")


def has_words(marked: tf.Tensor) -> tf.Tensor:
    """Whether marked text has a letter outside its literals."""
    return tf.strings.regex_full_match(tf.strings.regex_replace(marked, LITERAL, ""), r".*\pL.*")


_BEFORE = rf"{EMOJI}|[•*–—-] | "
_AFTER = f"{EMOJI}|[ ,:]"
_EDGES = (
    rf"^((?:{_BEFORE}|{TAG}|[{QUOTES}(\[])*)([^{QUOTES}<>()\[\]]*?)"
    rf"((?:{_AFTER}|{TAG}|[{QUOTES})\]][.!?]?)*)$"
    rf"|^((?:{_BEFORE})*)(.*?)((?:{_AFTER})*)$"
)
_NO_EDGES = r"[\pL\pN](?:.*[\pL\pN])?[.!?]*"


def peel(sentences: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns what stands before each tidy sentence's words, the sentence, and what follows it.

    Emoji and bullets there need no model. Nor do tags, brackets and quotation marks, unless the
    sentence has more of them inside.
    """
    parts = patterns.only_where(
        ~tf.strings.regex_full_match(sentences, _NO_EDGES),
        CUT + sentences + CUT,
        lambda text: patterns.rewritten(text, [(CUT, ""), (_EDGES, rf"\1\4{CUT}\2\5{CUT}\3\6")]),
    )
    return tuple(tf.unstack(tf.reshape(patterns.split(parts)[0], [-1, 3]), axis=1))


def with_quotes(edges: tf.Tensor, quote: str) -> tf.Tensor:
    """Writes `quote` for each quotation mark outside a tag."""
    return patterns.change_matches(
        edges,
        f"{TAG}|« | »|[{QUOTES}]",
        lambda found: tf.strings.regex_replace(found, "^[^<]+$", quote),
    )
