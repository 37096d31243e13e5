"""Where sentences end, found with regular expressions that run inside a graph.

Every place that looks like an end gets a mark, and the rules for abbreviations, ordinals and
quotations then take theirs away again. RE2, which TensorFlow uses, cannot look ahead or behind.
"""

import tensorflow as tf

_END = "\x01"  # No text holds it: `tidy` removes control characters.

_CLOSERS = r"""["'“”‘’«»‹›)\]]*"""
_OPENERS = r"""(?:[-–—] )?["'„“‚‘«»‹›(\[¿¡]*"""
_FIRST = r"[\p{Lu}\p{Lt}\p{Lo}\pN]"

# German and English ones that a capital or a digit often follows, and some titles of other
# languages. Single letters, as in "z. B.", need no entry.
_ABBREVIATIONS = (
    "Dr|Prof|Hr|Hrn|Fr|Frl|Dipl|Ing|Mag|Mr|Mrs|Ms|Messrs|St|Mt|Ft|Jr|Sr|Sra|Srta|Mme|Mlle|Sig|Rev"
    "|Gen|Col|Capt|Lt|Sgt|Gov|Sen|Rep|Nr|Nrn|Abs|Abb|Abt|Bd|Kap|Tab|Tel|Str|Hbf|Fa|Mio|Mrd|Tsd|Std"
    "|Jh|Chr|Vol|Fig|Eq|Dept|Ave|Inc|Ltd|Co|Corp|Feb|Apr|Aug|Sep|Sept|Okt|Oct|Nov|Dez|Dec"
    "|[Cc]a|bzw|bspw|[Vv]gl|[Gg]gf|[Ee]vtl|[Ii]nkl|exkl|zzgl|abzgl|[Bb]zgl|sog|geb|gest|gem|lt|allg"
    "|ehem|engl|dt|med|jur|phil|rer|nat|vs|cf|approx|pp"
)
# These are also words or names, so they are abbreviations only before a number.
_BEFORE_NUMBERS = "No|no|Art|Jan|Mar|Jun|Jul|Mo|Di|Mi|Do|Sa|So|max|min"
# German writes ordinals with a full stop, and its nouns with a capital.
_BEFORE_ORDINALS = (
    "am|im|vom|zum|zur|beim|ins|ans|ab|seit|als|der|die|das|den|dem|des|jede[mnrs]?"
    "|(?:[mds]?ein|ihr|unser|euer|eur)(?:e[mnrs]?)?"
)
_AFTER_ORDINALS = (
    "Januar|Jänner|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember"
    "|Jahrhunderts?|Geburtstag|Platz|Stock|Klasse|Mal"
)
_PRONOUNS = "Ich|Du|Er|Sie|Es|Wir|Ihr|Der|Die|Das|Dann|He|She|It|We|You|They|The"

_EDGE = r"(?:^|[^\pL\pN'’])"
_MARKING = (
    (rf"([.!?…]{_CLOSERS})( {_OPENERS}{_FIRST})", rf"\1{_END}\2"),
    # Without a closing quotation mark, these two end a sentence before a small letter too.
    (r"(\pL[!?]+)( \p{Ll})", rf"\1{_END}\2"),
    # Chinese and Japanese need no space, and other scripts have stops of their own.
    (r"([。！？｡]+[」』”’）】》]*|[।॥؟۔։።။] )", rf"\1{_END}"),
    (r"([\p{Han}\p{Hiragana}\p{Katakana}][!?]+)(\p{Lo})", rf"\1{_END}\2"),
    (rf"{_END}([とっ，、])", r"\1"),  # 「行く。」と言った。
)
_ORDINALS = r"(?:\d+\. (?:und|bis|oder) )?\d{1,3}\."
# In each, the mark stands between two groups.
_UNMARKING = (
    rf"({_EDGE}(?:{_ABBREVIATIONS}|{_ABBREVIATIONS.upper()})\.){_END}()",
    rf"({_EDGE}(?:{_BEFORE_NUMBERS})\.){_END}( \pN)",
    rf"({_EDGE}[\p{{Lu}}\p{{Ll}}]\.){_END}()",
    rf"((?:^|{_END} |{_EDGE}(?i:{_BEFORE_ORDINALS}) ){_ORDINALS}){_END}()",
    rf"({_EDGE}\d{{1,2}}\.){_END}( (?:(?i:{_AFTER_ORDINALS})\b|\d{{1,4}}\b))",
)
# "Ich nehme Plan B. Er nicht." A pronoun with a capital starts a sentence after all.
_MARKING_AGAIN = rf"([^.{_END}] (?:\p{{Lu}}|\d+)\.)( (?:{_PRONOUNS}) )"
# A short quotation stays whole, so that its marks stay in pairs.
_QUOTES = '„“”"»«「」'
_IN_QUOTATION = (
    rf'((?:[„「]|(?:^| )["“»«])[^{_QUOTES}{_END}]{{1,60}}){_END}'
    rf'([^{_QUOTES}]{{1,60}}[^ {_QUOTES}][“”"»«」])'
)


def tidy(text: tf.Tensor) -> tf.Tensor:
    """Returns valid UTF-8 with single spaces, and without control characters."""
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    text = tf.strings.regex_replace(text, r"[\t-\r\x{1c}-\x{1f}\x{85}\pZ]", " ")
    text = tf.strings.regex_replace(text, r"[\p{Cc}\x{feff}\x{fdd0}-\x{fdef}]", "")
    return tf.strings.strip(tf.strings.regex_replace(text, "  +", " "))


def may_split(lines: tf.Tensor) -> tf.Tensor:
    """Whether each tidy line has a stop before its end. If not, it is one sentence."""
    return tf.strings.regex_full_match(lines, ".*[.!?…。！？｡।॥؟۔։።။].+")


def split_sentences(lines: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns all sentences of a vector of tidy lines, and the line of each. No line has none."""
    for pattern, rewrite in _MARKING:
        lines = tf.strings.regex_replace(lines, pattern, rewrite)
    for pattern in _UNMARKING:
        lines = tf.strings.regex_replace(lines, pattern, r"\1\2")
    lines = tf.strings.regex_replace(lines, _MARKING_AGAIN, rf"\1{_END}\2")
    for _ in range(2):
        lines = tf.strings.regex_replace(lines, _IN_QUOTATION, r"\1\2")
    lines = tf.strings.regex_replace(lines, f"{_END}$", "")
    lines = tf.strings.regex_replace(lines, f" ?{_END} ?", _END)
    places, sentences, _ = tf.raw_ops.StringSplitV2(input=lines, sep=_END)
    return sentences, tf.cast(places[:, 0], tf.int32)
