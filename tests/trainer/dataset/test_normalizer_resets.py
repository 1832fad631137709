import numpy as np

from dmhmm.trainer.dataset.normalizer_resets import split_at_normalizer_resets
from dmhmm.trainer.dataset.shards import ShardData


def test_split_at_normalizer_resets_splits_only_long_utterances_at_pauses():
    lengths = np.array([600, 300, 0, 600], np.int32)
    raw = np.ones((lengths.sum(), 1), np.int16)
    raw[::100] = 0
    actual = split_at_normalizer_resets(ShardData(raw, lengths, None, None), 0.01)
    assert actual.tolist() == [600, 300, 0, *[100] * 6]
