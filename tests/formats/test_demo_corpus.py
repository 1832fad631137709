from importlib.resources import files

from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.formats.lexicon import read_lexicon

DEMO = files("dmhmm.tools") / "data" / "demo"


def test_demo_corpus_is_small_and_consistent():
    train, test = (read_corpus(DEMO / part) for part in ("train", "test"))
    words = {arc.symbol.word for arc in read_jsgf(DEMO / "commands.gram").arcs if arc.symbol}
    assert sum(file.stat().st_size for file in DEMO.rglob("*")) <= 3_000_000
    assert train.problems == test.problems == []
    assert set(read_lexicon(DEMO / "lexicon.txt")) == words
    assert {word for utterance in train.utterances for word in utterance.words} == words
    assert not {u.speaker for u in train.utterances} & {u.speaker for u in test.utterances}
    assert all(utterance.read(16000).std() > 100 for utterance in test.utterances)
