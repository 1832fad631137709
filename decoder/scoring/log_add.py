"""Log-addition of component costs, shared by both scorers: min(a, b) - correction(|a - b|)."""

from dmhmm.decoder.compiler import kernel

#: Score of a state with no listed component. A real cost is at most 41 * 255.
NO_COMPONENT = 12288
#: Smallest gap whose correction is zero.
NEGLIGIBLE_GAP = 39
#: Cost of a component that is not in the mixture list. It changes no score.
UNLISTED = NO_COMPONENT + NEGLIGIBLE_GAP
MAX_GAP = 54


@kernel(inline=True)
def get_log_add_correction(gap_q4: int) -> int:
    """Return 16 ln(1 + exp(-gap_q4 / 16)) within 1.5, for `gap_q4` in [0, MAX_GAP].

    The quadratic approximation vectorizes, unlike a lookup table.
    """
    return (MAX_GAP - gap_q4) * (MAX_GAP - gap_q4) >> 8
