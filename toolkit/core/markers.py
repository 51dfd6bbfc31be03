"""The markers around a secret, and the text that was meant as one and is misspelt.

One search serves both purposes: `privacy_masks` refuses what it finds, and no message quotes a text
in which it finds anything. It takes linear time.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, lru_cache
from html.entities import codepoint2name

from toolkit.core.places import Span

Markers = tuple[str, str]
MARKERS = "<sensitive>", "</sensitive>"
_MARKER = re.compile("|".join(MARKERS), re.IGNORECASE)
_BRACKETS_AND_WORD = re.compile(r"([^\w\s/]+)/?(\w.*?\w)([^\w\s]*)")
_GAP = r"[\s/\\\u200b-\u200d\ufeff]{0,8}"
_NO_SPACE = r"[/\\\u200b-\u200d\ufeff]{0,8}"
_OTHER_OPENING = r"[\[({<«‹⟨〈《【]"
_OTHER_CLOSING = r"[\])}>»›⟩〉》】]"
_FULL_WIDTH = 0xFEE0  # from an ASCII character to its form in Chinese and Japanese text
_LEAST_LIKENESS = 0.8  # "snsitve" is 0.88 like "sensitive", and "positive" is 0.71


def count_markers(value: object) -> int:
    """How many markers a text holds, or any nesting of texts.

    >>> count_markers([{"role": "user", "content": "I am <sensitive>Bo</sensitive>"}])
    2
    """
    text = "" if value is None else str(value)
    return len(_MARKER.findall(text)) if "<" in text else 0


def resembles_marker(text: str) -> bool:
    """Whether the text holds one of the usual markers, however that is misspelt.

    >>> [resembles_marker(x) for x in ("4417</Sensitve>", "(case-sensitive)", "a < sensitive dose")]
    [True, False, False]
    """
    if any(lookalikes(text, MARKERS[0])):
        return True
    return any(tag[1] or not tag[0].startswith("(") for tag in other_tags(text, MARKERS[0]))


def lookalikes(text: str, marker: str) -> Iterator[Span]:
    """Where the marker stands: exactly, in another case, with a typo, or with a faulty bracket.

    A marker with no bracket, or no word, cannot be told from ordinary text when it is misspelt.
    """
    if (search := _search_for(marker)) is None:
        return
    word, signs, pattern = search
    if not any(map(text.__contains__, signs)):
        return
    for match in pattern.finditer(text):
        typo = match["typo"]
        if typo is None or _is_like(typo, word):
            yield match.span()


def other_tags(text: str, marker: str) -> list[re.Match[str]]:
    """The marker's word in brackets of any kind. A tag's group 1 is its slash, if it closes."""
    parts = _BRACKETS_AND_WORD.fullmatch(marker)
    if parts is None or parts[2].lower() not in text.lower():
        return []
    pattern = rf"{_OTHER_OPENING}\s?([/\\]*)\s?{re.escape(parts[2])}\s?{_OTHER_CLOSING}"
    return list(re.finditer(pattern, text, re.IGNORECASE))


@lru_cache(maxsize=256)  # a chat repeats the same few tags in every turn
def _is_like(typo: str, word: str) -> bool:
    return SequenceMatcher(None, typo.lower(), word).ratio() > _LEAST_LIKENESS


@cache
def _search_for(marker: str) -> tuple[str, str, re.Pattern[str]] | None:
    """The marker's word, the characters of which any lookalike has one, and the pattern."""
    if (parts := _BRACKETS_AND_WORD.fullmatch(marker)) is None:
        return None
    left, word, right = parts.groups()
    opening = bracket_spellings(left)
    closing = bracket_spellings(right)
    slash = bracket_spellings("/")
    exact = rf"{re.escape(word)}(?![^\W\d_])"
    typo = rf"(?P<typo>[^<>\n]{{{len(word) - 2},{len(word) + 1}}}?)"
    shapes = [
        rf"{opening}{_GAP}(?:{slash})?{exact}{_GAP}{closing}",
        # With no closing bracket, a space after the opening one makes it prose: "a < sensitive b".
        rf"{opening}(?:{_NO_SPACE}|{_GAP}{slash}\s?){exact}(?:[^<>\n]{{0,40}}?{closing})?",
        rf"{opening}{_GAP}(?:{slash})?{typo}{_GAP}{closing}",
    ]
    if right:  # the opening bracket is lost, and the word is not the end of "case-sensitive"
        shapes.append(rf"\b(?<!\w-){exact}{closing}")
    wide = "".join(chr(ord(x) + _FULL_WIDTH) for x in left + right if x.isascii())
    signs = f"{left}{right}{wide}&%\\"
    start = f"(?=[{re.escape(signs + word[0])}])"  # one test spares most places all the shapes
    return word.lower(), signs, re.compile(f"{start}(?:{'|'.join(shapes)})", re.IGNORECASE)


def bracket_spellings(bracket: str) -> str:
    """A pattern for the bracket as HTML, JSON, Python, URLs and full-width text write it."""
    return "".join(map(_spellings, bracket))


def _spellings(character: str) -> str:
    code = ord(character)
    entities = [f"#0*{code}", f"#x0*{code:x}"]
    if code in codepoint2name:
        entities.append(codepoint2name[code])
    forms = [
        re.escape(character),
        f"&(?:amp;)*(?:{'|'.join(entities)});",
        # A run of backslashes is read only from its start, or it would take quadratic time.
        rf"(?<!\\)\\++(?:u0*|x){code:x}",
        f"%(?:25)*{code:x}",
    ]
    if character.isascii():
        forms.append(chr(code + _FULL_WIDTH))
    return f"(?:{'|'.join(forms)})"
