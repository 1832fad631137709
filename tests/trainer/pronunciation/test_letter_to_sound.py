import numpy as np
import pytest

from dmhmm.trainer.pronunciation.letter_to_sound import (
    MODEL_PATH,
    STEPS_PER_NAT,
    LetterToSound,
    load_letter_to_sound,
)
from dmhmm.trainer.pronunciation.letter_to_sound_training import (
    align_graphones,
    measure_error_rates,
    split_dictionary,
    train_letter_to_sound,
)

#: An invented orthography: x is two phones, h is silent, and c depends on the next letter.
PHONES = {"a": "AA", "i": "IY", "t": "T", "n": "N", "s": "S", "k": "K", "x": "K S", "h": ""}


def build_lexicon(seed, word_count):
    generator = np.random.default_rng(seed)
    lexicon = {}
    for _ in range(word_count):
        word = "".join(generator.choice([*"tnskxhc"]) + generator.choice([*"ai"]) for _ in range(4))
        regular = word.replace("ci", "si").replace("c", "k")
        lexicon[word] = (tuple(" ".join(PHONES[letter] for letter in regular).split()),)
    return lexicon


def test_align_graphones_covers_each_letter_and_phone():
    lexicon = build_lexicon(0, 200)
    pairs = {
        ("".join(name[0] for name in names), tuple(p for name in names for p in name.split()[1:]))
        for names in align_graphones(lexicon)
    }
    assert pairs == {(word, phones) for word, (phones,) in lexicon.items()}


def test_train_letter_to_sound_learns_a_regular_orthography():
    training = build_lexicon(0, 600)
    unseen = {word: v for word, v in build_lexicon(1, 100).items() if word not in training}
    model = LetterToSound(train_letter_to_sound(training, order=4, max_ngrams=600))
    assert measure_error_rates(model, unseen) == (0, 0, 0)


def test_bundled_model_distributions_sum_to_one():
    model = load_letter_to_sound()
    tokens = np.arange(len(model._phones))
    for state in np.random.default_rng(0).integers(len(model._keys), size=50):
        _, costs = model._advance_states(np.full_like(tokens, state), tokens)
        assert np.exp(-costs / STEPS_PER_NAT).sum() == pytest.approx(1, abs=0.3)


def test_bundled_model_is_small_and_accurate_on_held_out_words():
    training, validation, test = split_dictionary()
    assert not test.keys() & (training.keys() | validation.keys())
    rates = measure_error_rates(load_letter_to_sound(), dict(list(test.items())[::8]))
    assert rates.word_error < 0.30 and rates.phone_error < 0.075
    assert MODEL_PATH.stat().st_size < 1_000_000


def test_measure_error_rates_uses_the_closest_variant():
    lexicon = {"cat": (("D", "AO", "G"), ("K", "AE", "P")), "sit": (("S", "IH", "T"),)}
    assert measure_error_rates(load_letter_to_sound(), lexicon) == (1 / 2, 1 / 6, 1 / 2)


@pytest.mark.parametrize("word", ["", "свет", "a1", "a" * 41])
def test_predict_pronunciations_returns_nothing_for_unsupported_words(word):
    assert load_letter_to_sound().predict_pronunciations(word) == ()
