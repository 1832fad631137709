"""A 5,000-word trigram task on the speakers that a LibriSpeech training held out.

    python -m benchmarks.training_scale librispeech corpora --recipe default -o libri.h5
    DMHMM_CORPORA=corpora python -m benchmarks.large_vocabulary libri.h5

The language model is made from the other speakers' transcripts alone.
"""

import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.folds import CORPORA
from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.language.arpa import read_arpa
from dmhmm.trainer.dataset.preparation import DatasetConfig, split_speakers
from dmhmm.trainer.dataset.units import build_unit_inventory
from dmhmm.trainer.evaluation.error_rates import score_transcripts
from dmhmm.trainer.export import export
from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries
from dmhmm.trainer.store import load_model
from dmhmm.trainer.train import read_utterances

VOCABULARY_SIZE = 5000
DISCOUNT = 0.85


def build_trigram_arpa(sentences, vocabulary):
    """Return an interpolated absolute-discounting model, without the trigrams seen once."""
    grams = [Counter(), Counter(), Counter()]
    for sentence in sentences:
        words = ["<s>", *(word if word in vocabulary else "<unk>" for word in sentence), "</s>"]
        for order, counts in enumerate(grams, 1):
            counts.update(zip(*(words[skip:] for skip in range(order)), strict=False))
    total = grams[0].total()
    probs, backoffs = [{gram: n / total for gram, n in grams[0].items()}], {}
    for counts, min_count in zip(grams[1:], (1, 2), strict=True):
        history_counts, kept_mass = Counter(), Counter()
        for gram, n in counts.items():
            history_counts[gram[:-1]] += n
            kept_mass[gram[:-1]] += n - DISCOUNT if n >= min_count else 0
        backoffs |= {history: 1 - kept_mass[history] / n for history, n in history_counts.items()}
        probs.append(
            {
                gram: (n - DISCOUNT) / history_counts[gram[:-1]]
                + backoffs[gram[:-1]] * probs[-1][gram[1:]]
                for gram, n in counts.items()
                if n >= min_count
            }
        )
    lines = ["\\data\\", *(f"ngram {n}={len(table)}" for n, table in enumerate(probs, 1))]
    for order, table in enumerate(probs, 1):
        lines.append(f"\\{order}-grams:")
        lines += [
            f"{math.log10(p):.4f} {' '.join(gram)} {math.log10(backoffs.get(gram, 1)):.4f}"
            for gram, p in table.items()
        ]
    return "\n".join([*lines, "\\end\\", ""])


def main():
    model, utterances = load_model(sys.argv[1]), read_utterances([CORPORA / "librispeech"])
    usable = build_unit_inventory(utterances, {}, "english", use_g2p=True)[1]
    held_out = {u.speaker for u in split_speakers(usable, DatasetConfig.held_out_fraction, 0)[1]}
    text = [u.words for u in utterances if u.speaker not in held_out]
    test = [u for u in utterances if u.speaker in held_out][::2]
    word_counts = Counter(word for sentence in text for word in sentence)
    known = read_cmudict_entries(set(word_counts))
    vocabulary = set(
        [word for word, _ in word_counts.most_common() if word in known][:VOCABULARY_SIZE]
    )
    with tempfile.TemporaryDirectory() as directory:
        (arpa := Path(directory, "task.arpa")).write_text(
            build_trigram_arpa(text, vocabulary), "utf-8"
        )
        start_time = time.process_time()
        blob = pack_blob(export(model, read_arpa(arpa)))
    print(f"exported {len(blob):,} bytes in {time.process_time() - start_time:.0f} CPU s")
    recognizer = Recognizer(blob)
    clips = [u.read(recognizer.sample_rate) for u in test]
    start_time = time.process_time()
    hypotheses = [recognizer.decode(clip).text for clip in clips]
    xcpurt = (time.process_time() - start_time) * recognizer.sample_rate / sum(map(len, clips))
    reference_words = [word for u in test for word in u.words]
    oov_rate = sum(word not in vocabulary for word in reference_words) / len(reference_words)
    print(f"{len(held_out)} speakers, {oov_rate:.1%} of their words unknown, {xcpurt:.4f} xcpuRT")
    print(score_transcripts([u.words for u in test], hypotheses))


if __name__ == "__main__":
    main()
