"""All the measurements of a blob in one noise condition."""

from dataclasses import dataclass
from typing import Any

from dmhmm.tools.error_analysis.breakdown import ErrorAnalysis
from dmhmm.tools.evaluation import Evaluation
from dmhmm.tools.mixing import NoiseCondition
from dmhmm.tools.rejection import RejectionCurve
from dmhmm.tools.wake_words import WakeWordCurve


@dataclass(frozen=True)
class ConditionResults:
    """Results with `noise` added, if any. A curve is None where it does not apply."""

    noise: NoiseCondition | None
    evaluation: Evaluation
    analysis: ErrorAnalysis
    rejection: RejectionCurve | None
    wake_words: WakeWordCurve | None

    @property
    def label(self) -> str:
        return f"{self.noise.snr_db:g} dB" if self.noise else "clean"

    @property
    def problems(self) -> list[str]:
        parts = (self.evaluation, self.rejection, self.wake_words)
        return list(dict.fromkeys(problem for part in parts if part for problem in part.problems))

    def to_dict(self) -> dict[str, Any]:
        record = {"snr": self.noise.snr_db} if self.noise else {}
        for part in (self.evaluation, self.rejection, self.wake_words, self.analysis):
            record |= part.to_dict() if part else {}
        return record | {"problems": self.problems}
