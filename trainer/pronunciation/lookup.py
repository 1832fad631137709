"""Look up word pronunciations in a model's phone set."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.lexicon import Lexicon, format_lexicon, split_graphemes
from dmhmm.formats.spoken import get_reading_context
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.model import SILENCE, Model
from dmhmm.trainer.pronunciation.english import Token, pronounce_english

_log = logging.getLogger("dmhmm")


def look_up_pronunciations(
    model: Model,
    words: Iterable[str] | WordAcceptor,
    *,
    lexicon: Lexicon | None = None,
    skip_unknown: bool = False,
) -> Lexicon:
    """Look `words` up in `lexicon`, then `model.lexicon`, then derive them by `model.spelling`.

    `words` is running text or an acceptor, since a unit is read by the word before it. For an
    acceptor, SILENCE separates the spoken words of a token such as "50%". Guesses are logged.
    Words with no usable pronunciation raise one InputError, or one warning with `skip_unknown`.
    """
    tokens = _list_arc_tokens(words) if isinstance(words, WordAcceptor) else list_tokens(words)
    spellings = {normalize_word(token.text): token.text for token in tokens}
    known = model.lexicon | (lexicon or {})
    derived: Lexicon = {}
    if model.spelling == "letters":
        known |= {word: (split_graphemes(word),) for word in spellings.keys() - known.keys()}
    elif model.spelling == "english":
        separator = (SILENCE,) if isinstance(words, WordAcceptor) else ()
        derived, guesses = pronounce_english(
            tokens, known, use_g2p=True, is_running_text=skip_unknown, separator=separator
        )
        known |= derived
        if guesses:
            _log.warning(
                "guessed these pronunciations; to override one, pass its corrected line in a "
                "--lexicon file:\n%s",
                format_lexicon(guesses).rstrip(),
            )
    speech_phones, all_phones = set(model.phones[1:]), set(model.phones)

    found: Lexicon = {}
    unknown, unsupported = [], {}
    for word, spelling in spellings.items():
        variants = known.get(word, ())
        phones = all_phones if word in derived else speech_phones
        if usable := tuple(variant for variant in variants if phones.issuperset(variant)):
            found[word] = usable
        if not variants:
            unknown.append(spelling)
        elif usable != variants:
            unsupported[spelling] = sorted(set().union(*variants) - phones)

    errors = []
    if unknown:
        errors.append(f"words with no pronunciation: {', '.join(unknown)}")
    if unsupported:
        listed = (f"{word} ({' '.join(missing)})" for word, missing in unsupported.items())
        errors.append(f"pronunciations with phones that the model lacks: {', '.join(listed)}")
    if len(found) < len(spellings) and not (skip_unknown and found):
        hint = (
            "Give each word a line of its phones in a file, and pass that as --lexicon. "
            f"The model's phones are: {' '.join(model.phones[1:])}"
        )
        raise InputError("\n".join([*errors, hint]))
    if errors:
        _log.warning("left out %s", "; and ".join(errors))
    return found


def list_tokens(words: Iterable[str]) -> list[Token]:
    """Return the distinct tokens of running text."""
    pairs = dict.fromkeys(pairwise(["", *words]))
    return list(dict.fromkeys(Token(word, get_reading_context(before)) for before, word in pairs))


def _list_arc_tokens(acceptor: WordAcceptor) -> list[Token]:
    """Return each word of `acceptor`, and again with each kind of context that can precede it."""
    words = dict.fromkeys(arc.symbol.word for arc in acceptor.arcs if arc.symbol)
    tokens = dict.fromkeys(map(Token, words))
    contexts = {word: context for word in words if (context := get_reading_context(word))}
    outgoing, pending = defaultdict(list), []
    for arc in acceptor.arcs if contexts else ():
        outgoing[arc.source].append(arc)
        if arc.symbol and arc.symbol.word in contexts:
            pending.append((arc.target, contexts[arc.symbol.word]))
    visited = set()
    while pending:
        state, previous = item = pending.pop()
        if item not in visited:
            visited.add(item)
            for arc in outgoing[state]:
                if arc.symbol:
                    tokens[Token(arc.symbol.word, previous)] = None
                else:
                    pending.append((arc.target, previous))
    return list(tokens)
