"""Where sentences end, found with regular expressions that run inside a graph.

Every place that looks like an end gets a mark, and the rules for abbreviations and ordinals then
take theirs away again.
"""

import tensorflow as tf

from keras_unidrop.data.text import patterns
from keras_unidrop.data.text.patterns import BRACES, EMOJI, NO_EMOJI, QUOTES, TAG, rewritten
from keras_unidrop.data.text.patterns import CUT as _END

_CLOSERS = r"""(?:["'“”‘’«»‹›)\]]| »|</[^<> ]*>)*"""
_OPENERS = r"""(?:[-–—•] )?(?:« |["'„“‚‘«»‹›(\[¿¡]|<[^/<>][^<>]*>)*"""
_FIRST = r"(?:[\p{Lu}\p{Lt}\p{Lo}\pN\p{Sc}{%]|[-+−]\d)"
_EMOJIS = rf"{EMOJI}(?: ?{EMOJI})*"
_BLOCK_END = r"(?i:</(?:p|div|li|td|th|h[1-6]|title|option)>)"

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

# These often end a sentence, so they count only before a small letter. So do words with no vowel,
# ordinals, and short words after a number, as in "8 oz. of milk".
_BEFORE_SMALL_LETTERS = (
    rf"(?i:usw|etc|prof|incl|einschl|resp|[b-df-hj-np-tv-xz]{{2,}}|[ivx]+)|{_BEFORE_NUMBERS}"
    r"|\d{1,2}|\d+ \p{Ll}{1,3}"
)

_EDGE = r"(?:^|[^\pL\pN'’])"
_WORD = r"\pL[\pL'’,]*"
# In a chat, an emoji is the full stop. But it may also stand for a word, so it needs a few words
# beside it, and more of them before a small letter.
# Matches do not overlap, so this rule comes twice.
_AFTER_EMOJI = (rf"({_WORD} {_WORD} {_WORD} ?{_EMOJIS})( \p{{Ll}}\pL* \pL)", rf"\1{_END}\2")
_MARKING = (
    (rf"([.!?…]{_CLOSERS})( {_OPENERS}{_FIRST})", rf"\1{_END}\2"),
    (rf"([.!?…]{_CLOSERS} ?{_EMOJIS})( ?{_OPENERS}[\pL\pN])", rf"\1{_END}\2"),
    (rf"({NO_EMOJI} ?{_EMOJIS})( ?{_OPENERS}\p{{Lu}}[\pL'’,]* \pL)", rf"\1{_END}\2"),
    (rf"({_WORD} {_WORD} ?{_EMOJIS})( ?{_OPENERS}\p{{Lu}})", rf"\1{_END}\2"),
    _AFTER_EMOJI,
    _AFTER_EMOJI,
    # Before a small letter, a closing quotation mark means that the sentence goes on.
    (r"([^ .](?:\.|[!?]+)(?:</[^<> ]*>)*)( \p{Ll})", rf"\1{_END}\2"),
    (rf"((?:{_BLOCK_END}|[.!?…] ?<(?i:br) ?/?>)(?:</[^<> ]*>)*)", rf"\1{_END}"),
    # Chinese and Japanese need no space, and other scripts have stops of their own.
    (r"([。！？｡]+[」』”’）】》]*|[।॥؟۔։።။] )", rf"\1{_END}"),
    (r"([\p{Han}\p{Hiragana}\p{Katakana}][!?]+)(\p{Lo})", rf"\1{_END}\2"),
    (rf"{_END}([とっ，、])", r"\1"),  # 「行く。」と言った。
)
_ORDINALS = r"(?:\d+\. (?:und|bis|oder) )?\d{1,3}\."
# In each, the mark stands between two groups.
_UNMARKING = (
    rf"({_EDGE}(?:{_BEFORE_SMALL_LETTERS})\.){_END}( \p{{Ll}})",
    rf"({_EDGE}(?:{_ABBREVIATIONS}|{_ABBREVIATIONS.upper()})\.){_END}()",
    rf"({_EDGE}(?:{_BEFORE_NUMBERS})\.){_END}( \pN)",
    rf"({_EDGE}[\p{{Lu}}\p{{Ll}}]\.){_END}()",
    rf"((?:^|{_END} |{_EDGE}(?i:{_BEFORE_ORDINALS}) ){_ORDINALS}){_END}()",
    rf"({_EDGE}\d{{1,2}}\.){_END}( (?:(?i:{_AFTER_ORDINALS})\b|\d{{1,4}}\b))",
)
_QUOTED = f"[^{QUOTES}{_END}]*"
_MARKING_AGAIN = (
    # "Ich nehme Plan B. Er nicht." A pronoun with a capital starts a sentence after all.
    (rf"([^.{_END}] (?:\p{{Lu}}|\d+)\.)( (?:{_PRONOUNS}) )", rf"\1{_END}\2"),
    # A quotation of several sentences is cut off from the words around it. Its marks then stand
    # at the edges of sentences, where the model need not see them.
    (rf"([^ {_END}])( [{QUOTES}][^ .,;:!?{QUOTES}{_END}]{_QUOTED}{_END})", rf"\1{_END}\2"),
    (rf"({_END}{_QUOTED}[^ {QUOTES}{_END}][{QUOTES}],?)( )", rf"\1{_END}\2"),
)
_MAY_SPLIT = rf".*(?:[.!?…。！？｡।॥؟۔։።။]|{EMOJI}|</).+"


def split_paragraphs(lines: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Splits any strings at their blank lines. Returns the parts, and the line of each."""
    lines = tf.strings.strip(tf.strings.unicode_transcode(lines, "UTF-8", "UTF-8"))
    lines = tf.strings.regex_replace(lines, r"\n[\t\r\pZ]*\n[\s\pZ]*", "\u2029")
    return patterns.split(lines, "\u2029")[:2]


def split_sentences(lines: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns all sentences of a vector of tidy lines, and the line of each. No line has none."""
    may_split = tf.strings.regex_full_match(lines, _MAY_SPLIT)
    return patterns.split(patterns.only_where(may_split, lines, _mark_ends))[:2]


def _mark_ends(lines: tf.Tensor) -> tf.Tensor:
    lines = rewritten(lines, [*_MARKING, *((pattern, r"\1\2") for pattern in _UNMARKING)])
    lines = rewritten(_not_in_markup(lines), _MARKING_AGAIN)
    return rewritten(_not_in_markup(lines), [(f"[ {_END}]*{_END} ?", _END), (f"{_END}$", "")])


def _not_in_markup(lines: tf.Tensor) -> tf.Tensor:
    return patterns.change_matches(
        lines, f"{TAG}|{BRACES}", lambda markup: tf.strings.regex_replace(markup, _END, "")
    )
