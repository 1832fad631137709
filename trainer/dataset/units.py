"""The acoustic unit inventory, and the pronunciations of the training words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.hmm.graphs import Pronunciations
from dmhmm.trainer.model import SILENCE, Model
from dmhmm.trainer.pronunciation.transcripts import build_training_lexicons

#: Tree statistics and questions grow quadratically with the phone count.
MAX_PHONES = 1000


@dataclass(frozen=True)
class UnitInventory:
    """A model's units: phones, letters or whole-word segments."""

    phones: tuple[str, ...]
    #: Stored as `Model.lexicon` and `Model.spelling`.
    lexicon: Lexicon
    spelling: str
    #: The training words that these phones cover, in descending order of frequency.
    pronunciations: Lexicon

    def get_phone_ids(self, words: Sequence[str]) -> Pronunciations:
        """Return each word's pronunciations as lists of phone indices."""
        return [
            [[self._phone_ids[phone] for phone in variant] for variant in self.pronunciations[word]]
            for word in words
        ]

    @cached_property
    def _phone_ids(self) -> dict[str, int]:
        return {phone: index for index, phone in enumerate(self.phones)}


def build_whole_word_lexicon(utterances: Sequence[Utterance], units_per_word: int) -> Lexicon:
    """Map each word to its own sequence of `units_per_word` units."""
    words = sorted({word for utterance in utterances for word in utterance.words})
    return {word: (tuple(f"{word}/{index}" for index in range(units_per_word)),) for word in words}


def build_unit_inventory(
    utterances: Sequence[Utterance],
    lexicon: Lexicon,
    spelling: str,
    initial_model: Model | None = None,
    *,
    use_g2p: bool = False,
) -> tuple[UnitInventory, list[Utterance], list[str]]:
    """Return the inventory, the utterances it covers, and a message for each other utterance.

    The phones are those of `initial_model`, or else those that the utterances use.
    """
    words = {word for utterance in utterances for word in utterance.words}
    transcripts = (utterance.words for utterance in utterances)
    lexicon, known = build_training_lexicons(transcripts, lexicon, spelling, use_g2p=use_g2p)
    allowed = set(initial_model.phones) if initial_model else None
    covered = {
        word: variants
        for word in sorted(words & known.keys())
        if (variants := tuple(v for v in known[word] if allowed is None or allowed.issuperset(v)))
    }
    usable, errors = [], []
    for utterance in utterances:
        if oov_words := [word for word in dict.fromkeys(utterance.words) if word not in covered]:
            errors.append(f"{utterance.id}: the lexicon lacks {', '.join(oov_words)}")
        else:
            usable.append(utterance)
    if 2 * len(usable) < len(utterances):
        raise InputError(
            f"{len(errors)} of {len(utterances)} transcripts have words that the lexicon lacks, or "
            "spells with phones that the model lacks. Add these to the lexicon: "
            + ", ".join(sorted(words - covered.keys()))
        )
    counts = Counter(word for utterance in usable for word in utterance.words)
    covered = {word: covered[word] for word in sorted(counts, key=lambda w: (-counts[w], w))}
    if not covered:
        raise InputError("the transcripts contain no words to train on")
    used = {phone for variants in covered.values() for variant in variants for phone in variant}
    phones = initial_model.phones if initial_model else (SILENCE, *sorted(used - {SILENCE}))
    if len(phones) > MAX_PHONES:
        raise InputError(
            f"these words need {len(phones)} units, above the limit of {MAX_PHONES}; "
            "give a lexicon of phones with --lexicon"
        )
    return UnitInventory(phones, lexicon, spelling, covered), usable, errors
