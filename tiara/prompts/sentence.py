"""Labels each word of a plain English sentence as subject, action, place, time or quality, by rule."""

import re
from dataclasses import dataclass
from itertools import pairwise

from . import lexicon as lex
from .lines import mask_nested

MAX_WORDS = 45
_FUNCTION_WORDS = lex.DETERMINERS | lex.PREPOSITIONS | lex.JOINERS | lex.AUXILIARIES


@dataclass
class Word:
    text: str  # as typed, with its punctuation; a weighted or quoted group is one word
    key: str  # what the rules look up
    label: str = "subject"


def _stems(word: str) -> set[str]:
    base = re.sub(r"(ing|ed|es|s)$", "", word)
    return {word, base, base + "e", re.sub(r"(.)\1$", r"\1", base), re.sub(r"i$", "y", base), re.sub(r"y$", "ie", base)}


def _is_verb(word: str, verbs: frozenset[str] = lex.VERBS) -> bool:
    return not verbs.isdisjoint(_stems(word))


def _ends_in_s(word: str) -> bool:
    return (
        word.endswith("s")
        and not word.endswith(("ss", "us", "is", "'s", "gas", "canvas"))
        and word not in _FUNCTION_WORDS
    )


def _is_ing(word: str) -> bool:
    return word.endswith("ing") and len(word) > 4 and word not in lex.ING_NOUNS | lex.PREPOSITIONS


def _is_adverb(word: str) -> bool:
    is_ly = word.endswith("ly") and not word.endswith(("fly", "family", "lily", "jelly", "belly", "ully"))
    return is_ly and word not in lex.ADJECTIVES


def _is_tag(keys: list[str]) -> bool:
    return any(key in lex.QUALITIES or re.fullmatch(r"\d+(mm|fps)", key) for key in keys)


def _verb_score(keys: list[str], index: int) -> int:
    """How much the word looks like the clause's main verb; from 4 up it will do."""
    word, following = keys[index], "".join(keys[index + 1 : index + 2])
    before = [key for key in keys[:index] if not _is_adverb(key)]
    if not before or before[-1] in _FUNCTION_WORDS or before[-1].endswith("'s") or before[-1] == "wearing":
        return 0
    if word in lex.AUXILIARIES:
        return 9 if word not in ("can", "will") or following in lex.VERBS else 0
    if word in _FUNCTION_WORDS:
        return 0
    closes = (
        not following or following in lex.PREPOSITIONS | lex.DIRECTIONS | lex.PLACE_ADVERBS or _is_adverb(following)
    )
    directed = following in ("from", "into", "onto", "toward", "towards", "out", "off", "up", "down", "through", "past")
    score = (
        4
        if following in lex.DETERMINERS
        else 3
        if directed or _is_adverb(following)
        else int(closes or following == "and")
    )
    if _is_ing(word):
        score += 4 + closes
    elif word.endswith("ed") or word in lex.PARTICIPLES:
        describes = word in ("dressed", "covered", "filled", "topped", "wrapped") or following in ("with", "of", "like")
        score += 0 if describes or not score else 3
    elif _ends_in_s(word):
        singular = keys[0] in ("a", "an") and not {"of", "with"} & set(before)
        score += 3 * _is_verb(word) + (
            3 + lex.PREPOSITIONS.isdisjoint(before) if singular else 0 if _ends_in_s(before[-1]) else 1
        )
    elif _ends_in_s(before[-1]) or before[-1] in lex.PLURALS or before[-1].endswith("men") or "and" in before:
        score += (
            4
            if word in lex.VERBS
            else 0
            if "and" in before
            else (3 + (index < 3))
            * (word not in lex.DIRECTIONS | lex.PLACE_ADVERBS and not _is_adverb(word) and not _is_tag([word]))
        )
    else:
        return 0
    inside_phrase = not lex.PLACE_PREPOSITIONS.isdisjoint(before) and not following and not _is_ing(word)
    return score - 4 * inside_phrase - 3 * (before[-1] in lex.ADJECTIVES)


def _find_verb(keys: list[str]) -> int | None:
    scores = [_verb_score(keys, index) for index in range(len(keys))]
    for index, score in enumerate(scores):
        if score < 4:
            continue
        # In "waves crash", "emerald scales circles" and "a spinning top wobbles", the first candidate is no verb.
        following = "".join(keys[index + 1 : index + 2])
        singular = keys[0] in ("a", "an") and lex.PREPOSITIONS.isdisjoint(keys[:index])
        has_rival = _ends_in_s(keys[index]) and following and scores[index + 1] >= (9 if singular else 4)
        if has_rival and (
            _is_verb(following) or _is_ing(following) or following in lex.AUXILIARIES or not _is_verb(keys[index])
        ):
            continue
        if _is_ing(keys[index]) and score == 4 and max(scores[index + 2 : index + 3], default=0) >= 9:
            continue
        while _is_adverb(keys[index - 1]):
            index -= 1
        return index
    return None


def _phrase_label(keys: list[str], current: str, verb: str) -> str:
    """The label of a phrase that starts with a preposition. `verb` is the word before it."""
    keys = keys[1:] if keys[0] in lex.DEGREE_WORDS else keys
    head, rest = keys[0], keys[1:]
    noun = rest[: rest.index("of")] if "of" in rest[1:] else rest
    dated = bool(rest) and (rest[-1] in lex.TIMES or bool(re.fullmatch(r"'?\d{2,4}'?s|\d{4}|[\d:]+[ap]m", rest[-1])))
    if head == "during" or (
        dated and head in ("in", "on", "at", "by", "before", "after", "until", "around") and rest != ["the", "dark"]
    ):
        return "time"
    if rest[:2] == ["first", "light"] or (head in ("before", "after") and current == "fronted"):
        return "time"
    if (
        head in ("in", "with")
        and noun
        and (_is_tag(noun[-1:]) or noun == ["black", "and", "white"])
        and noun[-1] != "camera"
    ):
        return "quality"
    if head in lex.PLACE_ADVERBS or current == "fronted":
        return "place"
    if not rest and head != "next":
        return current
    if head not in lex.PLACE_PREPOSITIONS:
        return current if head in ("with", "for", "like") and current != "time" or not verb else "action"
    if head == "in" and current == "subject" and not lex.CLOTHES.isdisjoint(noun):
        return current
    if current == "action":
        verbs = {"at": lex.AIMING_VERBS, "up": lex.PHRASAL_VERBS, "down": lex.PHRASAL_VERBS}.get(head, frozenset())
        if (
            _is_verb(verb, verbs)
            or rest[0] in ("and", verb)
            or rest[-1] in ("circles", "unison", "formation", "half", "speed", "camera", "sync")
        ):
            return "action"
    return "place"


def _label_phrases(words: list[Word], current: str) -> None:
    """Cuts `words` before each preposition and each further verb, and labels the pieces."""
    keys = [word.key for word in words]
    has_verb = current == "action"

    def opens(index: int) -> bool:
        key, before = keys[index], keys[index - 1] if index else ""
        following = "".join(keys[index + 1 : index + 2])
        if (
            key in lex.DEGREE_WORDS - lex.DIRECTIONS
            and following in lex.PLACE_PREPOSITIONS | lex.PLACE_ADVERBS
            and before not in lex.DETERMINERS
        ):
            return True
        if (
            before in lex.DETERMINERS
            or (before in lex.DEGREE_WORDS and opens(index - 1))
            or (before, key) == ("next", "to")
        ):
            return False
        return (key in lex.PREPOSITIONS and key != "of") or (
            key in lex.PLACE_ADVERBS and before not in lex.PREPOSITIONS
        )

    def acts(index: int) -> bool:
        following = "".join(keys[index + 1 : index + 2])
        return has_verb and keys[index] in ("and", "then", "while") and (_is_ing(following) or _is_verb(following))

    cuts = [index for index in range(len(keys)) if opens(index) or acts(index)]
    for start, stop in pairwise(sorted({0, *cuts, len(keys)})):
        label = current
        if start in cuts:
            verb = keys[start - 1] if has_verb else ""
            label = "action" if acts(start) else _phrase_label(keys[start:stop], current, verb)
        for word in words[start:stop]:
            word.label = "place" if label == "fronted" else label
        current = current if current == "fronted" else label


def _segments(text: str) -> list[list[Word]]:
    segments: list[list[Word]] = [[]]
    for match in re.finditer(r"\S+", mask_nested(text)):
        typed = text[match.start() : match.end()]
        names = re.findall(r"[^\W_][\w'’:-]*", re.sub(r":[\d.]+\)", "", typed).lower().replace("’", "'"))
        segments[-1].append(Word(typed, names[-1] if names else typed))
        if match[0][-1] in ",;.":
            segments.append([])
    return [segment for segment in segments if segment]


def _is_fronted(keys: list[str]) -> bool:
    return keys[0] in lex.PREPOSITIONS | lex.PLACE_ADVERBS or (
        keys[0] in lex.DEGREE_WORDS and not lex.PREPOSITIONS.isdisjoint(keys[1:2])
    )


def _keys(words: list[Word]) -> list[str]:
    return [word.key for word in words]


def _mark(words: list[Word], label: str) -> None:
    for word in words:
        word.label = label


def _take_opening(segments: list[list[Word]]) -> None:
    """Labels and removes the tags and the place or time phrases that come before the subject."""
    while len(segments) > 1:
        keys = _keys(segments[0])
        sentence_follows = segments[1][0].key in lex.DETERMINERS and keys[0] not in lex.DETERMINERS
        if _is_fronted(keys):
            _label_phrases(segments[0], "fronted")
        elif keys[-1] in lex.TIMES and len(keys) <= 4 and lex.PREPOSITIONS.isdisjoint(keys):
            _mark(segments[0], "time")
        elif len(keys) <= 4 and _FUNCTION_WORDS.isdisjoint(set(keys) - {"and"}) and (_is_tag(keys) or sentence_follows):
            _mark(segments[0], "quality")
        else:
            break
        del segments[0]
    keys = _keys(segments[0])
    if "of" in keys[1:6] and _is_tag([keys[keys.index("of") - 1]]):  # "a close-up of ..."
        cut = keys.index("of") + 1
        _mark(segments[0][:cut], "quality")
    elif _is_fronted(keys):  # with no comma: "at night a fox runs"
        cut = next(
            (i for i in range(2, len(keys)) if keys[i] in lex.DETERMINERS and keys[i - 1] not in _FUNCTION_WORDS), 0
        )
        _label_phrases(segments[0][:cut], "fronted")
    else:
        cut = 0
    segments[0] = segments[0][cut:] or segments[0]


def label(text: str) -> list[Word] | None:
    """The words in order with their labels, or None if this is not one short English sentence."""
    letters = re.findall(r"[^\W\d_]", text)
    if len(text.split()) > MAX_WORDS or sum(letter > "\u024f" for letter in letters) * 4 >= len(letters):
        return None
    segments = _segments(text)
    words = [word for segment in segments for word in segment]
    if len(lex.FOREIGN.intersection(_keys(words))) > len(
        (_FUNCTION_WORDS - {"a", "in", "an"}).intersection(_keys(words))
    ):
        return None
    _take_opening(segments)

    # The clause runs on over commas until it has its verb: "a small, fluffy dog runs".
    clause, rest = segments[0], segments[1:]
    while rest and _find_verb(_keys(clause)) is None and not clause[-1].text.endswith("."):
        keys = _keys(rest[0])
        listing = clause[-1].key in lex.ADJECTIVES or (
            len(clause) == 2 and clause[0].key in lex.DETERMINERS and _find_verb(["a", *keys])
        )
        if _is_tag(keys) or not (listing or _is_ing(keys[0]) or keys[0] == "wearing"):
            break
        clause = clause + rest.pop(0)
    verb = _find_verb(_keys(clause))
    _label_phrases(clause[:verb], "subject")
    if verb is not None:
        _label_phrases(clause[verb:], "action")
    elif (
        len(rest) >= 2
        and _FUNCTION_WORDS.isdisjoint(_keys(clause)[1:])
        and not all(_is_tag(_keys(tags)) for tags in rest)
    ):
        return None  # a list of tags

    tagging = False
    for segment in rest:
        keys = _keys(segment)
        if keys[0] in lex.DETERMINERS and len(keys) > 3 and not _is_tag(keys) or _find_verb(keys) and len(keys) > 4:
            return None  # a second sentence
        goes_on = not tagging and (
            keys[0] in lex.JOINERS or (_is_verb(keys[0]) and not _FUNCTION_WORDS.isdisjoint(keys))
        )
        if _is_fronted(keys) and not _is_tag(keys):
            _label_phrases(segment, "action" if verb else "subject")
        elif goes_on and not _is_tag(keys):
            _label_phrases(segment, "action")
        else:
            _mark(segment, "quality")
            tagging = True
    return words
