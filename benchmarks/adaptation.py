"""What `train --from english` gains on FSDD, a narrowband corpus unlike its training data.

    DMHMM_CORPORA=corpora python -m benchmarks.adaptation

Four speakers give eight recordings each of seven digits. The other three digits are impostors.
"""

from benchmarks.english.metrics import compute_rate
from benchmarks.english.scoring import check_accepted, check_correct
from benchmarks.english.signals import SAMPLE_RATE
from benchmarks.folds import CORPORA
from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.export import export
from dmhmm.trainer.recipes.loading import load_recipe
from dmhmm.trainer.store import load_model
from dmhmm.trainer.train import open_training, read_utterances

COMMANDS = [(word,) for word in ("zero", "one", "two", "three", "four", "five", "six")]
UNSEEN_SPEAKERS = ("george", "nicolas")
TRAINING_REPETITIONS = 8


def get_repetition_index(utterance):
    return int(utterance.audio.stem.rpartition("_")[2])


def main():
    english, recipe = load_model("english"), load_recipe("adapt")
    digits = read_utterances([CORPORA / "fsdd/all.csv"])
    seen = [u for u in digits if u.speaker not in UNSEEN_SPEAKERS]
    tests = {
        "their other recordings": [
            u for u in seen if get_repetition_index(u) >= TRAINING_REPETITIONS
        ],
        "two other speakers": [u for u in digits if u.speaker in UNSEEN_SPEAKERS],
    }
    adaptation_set = [
        u for u in seen if get_repetition_index(u) < TRAINING_REPETITIONS and u.words in COMMANDS
    ]
    with open_training(adaptation_set, recipe, start_from=english) as training:
        models = {"english": english, "adapted": training.run_steps(recipe.steps)}
    for name, model in models.items():
        blob = pack_blob(export(model, phrase_acceptor(COMMANDS)))
        recognizer, no_reject = Recognizer(blob), Recognizer(blob, reject=False)
        for test, utterances in tests.items():
            pairs = [(u, u.read(SAMPLE_RATE)) for u in utterances if u.words in COMMANDS]
            impostors = [u.read(SAMPLE_RATE) for u in utterances if u.words not in COMMANDS]
            print(f"{name}, {test}")
            for label, flags in (
                ("correct", check_correct(recognizer, pairs)),
                ("correct, with rejection off", check_correct(no_reject, pairs)),
                ("other digits accepted", check_accepted(recognizer, impostors)),
            ):
                print(compute_rate(label, flags).format_line())


if __name__ == "__main__":
    main()
