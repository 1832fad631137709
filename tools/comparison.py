"""WER and speed at each quantization step, from float Gaussians to the integer decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import Blob, pack_blob
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.lexicon import Lexicon
from dmhmm.tools.decoding import log_bandwidth_warnings
from dmhmm.tools.evaluation import Decoder, Evaluation, evaluate
from dmhmm.tools.quantization_trace import QuantizationStep, trace_quantization
from dmhmm.trainer.evaluation import error_rates
from dmhmm.trainer.export import build_blob, select_model
from dmhmm.trainer.model import Model
from dmhmm.trainer.reference import byte_decoder, gaussian_decoder, table_decoder


class ComparisonRow(NamedTuple):
    """One decoder's results, and the blob size that its parameters would need."""

    name: str
    size_bytes: int
    evaluation: Evaluation
    errors: error_rates.ErrorCounts


@dataclass(frozen=True)
class Comparison:
    """The decoders' results on the same utterances. The last row is that of `blob`."""

    rows: list[ComparisonRow]
    blob: Blob
    steps: list[QuantizationStep]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `compare --json` prints. Rates are fractions."""
        baseline = self.rows[0]
        texts = {row.name: [item.text for item in row.evaluation.decoded] for row in self.rows}
        decoders = [
            {
                "name": row.name,
                "wer": row.errors.wer,
                "wer_interval": error_rates.compute_wer_interval(row.errors),
                "paired_interval": error_rates.compute_paired_interval(row.errors, baseline.errors),
                "xcpurt": row.evaluation.xcpurt,
                "bytes": row.size_bytes,
                "differing": sum(map(str.__ne__, texts[row.name], texts[baseline.name])),
            }
            for row in self.rows
        ]
        differences = [
            {
                "id": item.utterance.id,
                "said": " ".join(item.utterance.words),
                "heard": dict(zip(texts, hypotheses, strict=True)),
            }
            for item, *hypotheses in zip(baseline.evaluation.decoded, *texts.values(), strict=True)
            if len(set(hypotheses)) > 1
        ]
        return {
            "utterances": baseline.errors.utterances,
            "words": baseline.errors.words,
            "decoders": decoders,
            "steps": [step.to_dict() for step in self.steps],
            "differences": differences,
        }


def compare(
    model: Model,
    utterances: Sequence[Utterance],
    acceptor: WordAcceptor,
    *,
    lexicon: Lexicon | None = None,
    max_flash: int | None = None,
    jobs: int | None = None,
) -> Comparison:
    """Decode `utterances` with the float and integer decoders on one graph, rejection off."""
    model, graph = select_model(model, acceptor, lexicon=lexicon, max_flash=max_flash)
    blob = build_blob(model, graph, max_flash=max_flash)
    log_bandwidth_warnings((u.audio for u in utterances), model.analysis.sample_rate, jobs=jobs)

    def score_decoder(name: str, size_bytes: int, decoder: Decoder) -> ComparisonRow:
        evaluation = evaluate(decoder, utterances, jobs=jobs)
        if evaluation.words is None:
            raise InputError("the corpus has no transcripts to compare with")
        return ComparisonRow(name, size_bytes, evaluation, evaluation.words)

    rows = []
    for name, decoder in (
        ("float Gaussians", gaussian_decoder(model, graph)),
        ("float tables", table_decoder(model, graph)),
        ("8-bit tables", byte_decoder(model, blob)),
    ):
        decoder.recognizer.adjust(min_confidence=0.0)
        rows.append(score_decoder(name, decoder.size_bytes, decoder))
    data = pack_blob(blob)
    rows.append(score_decoder("all-integer", len(data), Recognizer(data, reject=False)))
    transcribed = [item.utterance for item in rows[0].evaluation.decoded if item.has_transcript]
    return Comparison(rows, blob, trace_quantization(model, graph, blob, transcribed, jobs=jobs))
