"""The README's AN4 commands as they stand, with the default recipe in full."""

from tests.tools.test_manual import measure_readme_an4_wer


def test_readme_an4_example_meets_wer_bound(corpora, tmp_path):
    assert measure_readme_an4_wer(corpora, tmp_path) < 7.5
