import pytest

from dmhmm.trainer.frontend import find_layer_errors


@pytest.mark.parametrize(
    ("taps", "spacing", "units", "expected"),
    [
        ([3, 1], [1], [16], "as many taps"),
        ([1] * 8, [1] * 8, [16] * 8, "at most 7"),
        ([3], [0], [16], "at least 1"),
        ([2], [15], [16], "spans 15 frames"),
        ([3], [1], [20], "multiples of 16"),
        ([3], [1], [208], "to 192"),
        ([3, 3], [1, 1], [96, 16], "288 inputs"),
    ],
)
def test_find_layer_errors_reports_each_limit(taps, spacing, units, expected):
    (error,) = find_layer_errors(taps, spacing, units, 13)
    assert expected in error


def test_find_layer_errors_accepts_values_at_limits():
    assert not list(find_layer_errors([2] * 7, [2] * 7, [128] * 6 + [192], 13))
