import math
import random

import pytest

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.arpa import read_arpa
from tests.formats.language.acceptor_paths import enumerate_sentences, list_word_sequences

MODEL = r"""A model. Its \data\ section follows.

\data\
ngram 1=6
ngram 2=2
ngram 3=0

\1-grams:
-1 </s> -99
-99 <s> -0.5
-1 <UNK>
-0.5 go -0.25
-2 stop
-98.9999 never

\2-grams:
-0.1 <s> go
-0.2 go stop

\3-grams:
\end\
"""


def read_arpa_text(tmp_path, text):
    (tmp_path / "m.arpa").write_bytes(text.encode())
    return read_arpa(tmp_path / "m.arpa")


@pytest.mark.parametrize("text", [MODEL, "\ufeff" + MODEL.replace(" ", "\t").replace("\n", "\r\n")])
def test_read_arpa_handles_backoffs_zero_probabilities_and_unk(tmp_path, text):
    acceptor = read_arpa_text(tmp_path, text)
    logs = {text: math.log10(p) for text, p in enumerate_sentences(acceptor, 2).items()}
    assert not acceptor.closed
    assert logs == pytest.approx(
        {"": -1.5, "go": -1.35, "stop": -3.5, "go stop": -1.3, "go go": -2.1}
        | {"stop go": -4.25, "stop stop": -5.5}
    )


def compute_reference_log10(ngrams, order, words):
    def compute_conditional(gram):
        if gram in ngrams:
            return ngrams[gram][0]
        return ngrams.get(gram[:-1], (0, 0))[1] + compute_conditional(gram[1:])

    padded = ("<s>", *words, "</s>")
    return sum(compute_conditional(padded[:end][-order:]) for end in range(2, len(padded) + 1))


def compute_acceptor_log10(acceptor, words):
    """Back off only where the word has no arc, as an n-gram model does."""
    arcs = {(arc.source, arc.symbol and arc.symbol.word): arc[1::2] for arc in acceptor.arcs}
    arcs |= {(state, "</s>"): (None, cost) for state, cost in acceptor.finals.items()}
    state, total = 0, 0.0
    for word in (*words, "</s>"):
        while (state, word) not in arcs:
            state, cost = arcs[state, None]
            total += cost
        state, cost = arcs[state, word]
        total += cost
    return -total / math.log(10)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(4))
def test_read_arpa_matches_backoff_definition_on_pruned_models(tmp_path, order, seed):
    """These lack some n-grams' histories, and carry backoffs at the highest order."""
    rng = random.Random(seed)
    grams = {(word,) for word in ["<s>", "</s>", *"abc"]}
    for _ in range(12 * order):
        padded = ("<s>", *rng.choices("abc", k=rng.randint(0, 4)), "</s>")
        grams.add(padded[rng.randrange(len(padded)) :][: rng.randint(1, order)])
    ngrams = {gram: (rng.uniform(-2, 0), rng.uniform(-1, 0.3)) for gram in sorted(grams)}
    lines = [
        "\\data\\",
        *(f"ngram {n}={sum(len(g) == n for g in grams)}" for n in range(1, order + 1)),
    ]
    for n in range(1, order + 1):
        lines.append(f"\\{n}-grams:")
        lines += [f"{p} {' '.join(g)} {b}" for g, (p, b) in ngrams.items() if len(g) == n]
    acceptor = read_arpa_text(tmp_path, "\n".join([*lines, "\\end\\"]))
    for words in list_word_sequences("abc", 4):
        assert compute_acceptor_log10(acceptor, words) == pytest.approx(
            compute_reference_log10(ngrams, order, words)
        )


@pytest.mark.parametrize("seed", range(8))
def test_read_arpa_has_no_backoff_path_for_impossible_ngram(tmp_path, seed):
    rng = random.Random(seed)
    unigrams = [(word,) for word in ["<s>", "</s>", *"abc"]]
    bigrams = rng.sample([(a, b) for a in ["<s>", *"abc"] for b in ["</s>", *"abc"]], 8)
    trigrams = [(*gram, rng.choice(["</s>", *"abc"])) for gram in bigrams if gram[1] != "</s>"]
    ngrams = dict.fromkeys(unigrams, (-1, -0.5))
    ngrams |= {gram: (rng.choice([-0.5, -99]), -0.5) for gram in bigrams + trigrams}
    lines = [f"\\{len(g)}-grams:\n{p} {' '.join(g)} {b}" for g, (p, b) in ngrams.items()]
    acceptor = read_arpa_text(tmp_path, "\n".join(["\\data\\", *lines, "\\end\\"]))
    logs = {
        " ".join(w): compute_reference_log10(ngrams, 3, w) for w in list_word_sequences("abc", 4)
    }
    expected = {text: log10 for text, log10 in logs.items() if log10 > -90}
    actual = {text: math.log10(p) for text, p in enumerate_sentences(acceptor, 4).items()}
    assert len(expected) < len(logs) and actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just text", r"missing \\data"),
        (MODEL[:-12], "truncated"),
        (MODEL.replace("-2 stop", "0.5 stop").replace("-0.1", "nan"), r"(?s)arpa:13: .*arpa:17: "),
        (MODEL.replace("-0.2 go stop", "-0.2 go"), "arpa:18: .*2 words"),
        (MODEL.replace("1=6", "1=900000000"), "limit"),
    ],
)
def test_read_arpa_reports_invalid_input(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_arpa_text(tmp_path, text)


def test_read_arpa_warns_on_count_mismatch(tmp_path, caplog):
    read_arpa_text(tmp_path, MODEL.replace("-2 stop\n", ""))
    assert "declares 8 n-grams, found 7" in caplog.text


def test_read_arpa_reads_an4_as_uniform_loop(corpora):
    acceptor = read_arpa(corpora / "an4" / "etc" / "an4.lm")
    assert compute_acceptor_log10(acceptor, ["YES", "A"]) == pytest.approx(3 * -2.0253)


def test_read_arpa_ends_at_any_word_if_sentence_end_is_impossible(tmp_path):
    unigrams = "-99.999 <s>\n-99.999 </s>\n-0.3 yes\n-0.3 no\n"
    acceptor = read_arpa_text(tmp_path, f"\\data\\\nngram 1=4\n\\1-grams:\n{unigrams}\\end\\\n")
    assert compute_acceptor_log10(acceptor, ["yes", "no"]) == pytest.approx(-0.6)
