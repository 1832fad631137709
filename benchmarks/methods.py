"""Each method's effect on AN4, cross-validated over its training speakers.

    DMHMM_CORPORA=corpora python -m benchmarks.methods

Every variant has the same search settings, and is compared with its baseline by a paired bootstrap.
"""

from benchmarks.folds import CORPORA, train_variant, transcribe_utterances
from dmhmm.formats.language.arpa import read_arpa
from dmhmm.trainer.evaluation.error_rates import compute_paired_interval, score_transcripts
from dmhmm.trainer.train import read_utterances

FOLDS = 3
SEARCH = {"language_weight": 8, "beam": 120}
GAUSSIANS = ["flat_start", "ci_ptm", "cd_ptm", "lda", "shared_covariance", "retie", "genones"]
BASELINE, AUGMENTED = "Float Gaussians, no augmentation", "Float Gaussians, five distorted copies"
TABLES, POOLED = "8-bit tables of those, by cell mass", "Pools of 128 rows"
MIXTURES, LAYERS = "… with MMI before and after", "Layers in floats, ten distorted copies"


def configure_baseline(*without, **overrides):
    stages = [stage for stage in GAUSSIANS if stage not in without]
    return {"stages": stages, "data": {"copies": 0}, **overrides}


def configure_tables(*stages, **overrides):
    return {"stages": [*GAUSSIANS, "discretise", *stages], **overrides}


def configure_layers(*stages, **settings):
    return {"stages": [*GAUSSIANS, "layers", *stages], "layers": settings}


#: The name, the baseline variant and the recipe overrides.
VARIANTS = [
    (BASELINE, None, configure_baseline()),
    ("… on deltas, with no LDA or STC", BASELINE, configure_baseline("lda", "shared_covariance")),
    ("… diagonal, with no STC", BASELINE, configure_baseline("shared_covariance")),
    (
        "… low-rank (30 of 40) for STC",
        BASELINE,
        configure_baseline(shared_covariance={"kind": "low-rank"}),
    ),
    ("… per-tree thresholds", BASELINE, configure_baseline(retie={"threshold": "per-tree"})),
    ("… no word-position questions", BASELINE, configure_baseline(retie={"word_position": False})),
    ("… half as many genones as states", BASELINE, configure_baseline(genones={"share": 0.5})),
    (
        "… no smoothing",
        BASELINE,
        configure_baseline(genones={"prior_frames": 0, "parent_frames": 0}),
    ),
    (
        "… the mean of all frames, not loud ones",
        BASELINE,
        configure_baseline(front_end={"gate_db": 0}),
    ),
    ("… 10 ms frames", BASELINE, configure_baseline(front_end={"hop_ms": 10}, lda={"context": 4})),
    (AUGMENTED, BASELINE, {}),
    (TABLES, AUGMENTED, configure_tables()),
    ("… by centroid density", TABLES, configure_tables(discretise={"rule": "centroid"})),
    ("… with discrete Baum-Welch", TABLES, configure_tables("reestimate_tables")),
    ("… with lattice-free MMI", TABLES, configure_tables("discriminate")),
    (POOLED, TABLES, configure_tables("pool_rows")),
    (MIXTURES, POOLED, configure_tables("discriminate", "pool_rows", "retrain")),
    (LAYERS, MIXTURES, configure_layers()),
    ("… as 8-bit tables, in pools of 24 rows", LAYERS, configure_layers("discretise", "pool_rows")),
]


def main():
    etc = CORPORA / "an4/etc"
    utterances = read_utterances([etc / "an4_train.fileids"])
    speakers = sorted({u.speaker for u in utterances})
    acceptor, counts = read_arpa(etc / "an4.lm"), {}
    print("| Variant | KiB | WER % | Change, 95% interval |\n|---|---|---|---|")
    for name, baseline, overrides in VARIANTS:
        references, hypotheses = [], []
        for fold in range(FOLDS):
            test_speakers = speakers[fold::FOLDS]
            training = [u for u in utterances if u.speaker not in test_speakers]
            test = [u for u in utterances if u.speaker in test_speakers]
            model = train_variant(
                training,
                "default" if "layers" in overrides else "mixtures",
                {"stages": GAUSSIANS} | overrides,
                etc / "an4.dic",
            )
            texts, size = transcribe_utterances(model, acceptor, test, **SEARCH)
            references += [u.words for u in test]
            hypotheses += texts
        counts[name] = score_transcripts(references, hypotheses)
        change = ""
        if baseline:
            low, high = compute_paired_interval(counts[name], counts[baseline])
            change = f"{100 * low:+.1f} to {100 * high:+.1f}"
        print(
            f"| {name} | {size / 1024:,.0f} | {100 * counts[name].wer:.1f} | {change} |", flush=True
        )


if __name__ == "__main__":
    main()
