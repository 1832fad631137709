"""The summaries of an assessment as rows of text, for the terminal and the HTML report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dmhmm.tools.common.thresholds import THRESHOLDS, quantize_threshold
from dmhmm.tools.error_analysis.breakdown import AlignedUtterance, ErrorAnalysis, GroupCounts
from dmhmm.tools.error_analysis.condition import ConditionResults
from dmhmm.tools.evaluation import Evaluation
from dmhmm.tools.rejection import RejectionCurve
from dmhmm.tools.wake_words import WakeWordCurve
from dmhmm.trainer.evaluation.word_alignment import WordPair

#: Stands for the missing side of an insertion or a deletion, as in sclite's alignments.
GAP = "***"
#: False alarms per hour at which the wake-word table gives the best threshold.
FALSE_ALARM_LIMITS = (10, 1, 0.1)


class Table(NamedTuple):
    """Formatted cells. The first `label_columns` hold text, and the others numbers."""

    title: str
    headings: Sequence[str]
    rows: list[list[str]]
    label_columns: int = 1


def list_summary_fields(evaluation: Evaluation) -> dict[str, str]:
    record, fields = evaluation.to_dict(), {}
    if words := evaluation.words:
        fields["WER"] = "{:.2%} (95% interval {:.2%} to {:.2%})".format(
            words.wer, *record["wer_interval"]
        )
        fields["correctness"] = f"{words.correctness:.2%}"
        fields["accuracy"] = f"{words.accuracy:.2%}"
        fields["sentence error"] = f"{words.sentence_error:.2%}"
    if slots := evaluation.slots:
        fields["slot error"] = f"{slots.slot_error:.2%}"
        fields["understood"] = f"{slots.command_accuracy:.2%}"
    if evaluation.intent_accuracy is not None:
        fields["intent accuracy"] = f"{evaluation.intent_accuracy:.2%}"
    fields["rejected"] = f"{record['rejected']} of {record['utterances']}"
    fields["xcpuRT"] = f"{evaluation.xcpurt:.5f} on {evaluation.audio_seconds:,.1f} s of audio"
    fields["active states"] = f"{evaluation.active_states:.1f} per frame"
    return fields


def build_breakdown_tables(analysis: ErrorAnalysis) -> list[Table]:
    """Return the confusions and the results by group, omitting tables with no information."""
    tables = [
        _build_confusion_table("Word confusions", analysis.confusions),
        _build_confusion_table("Intent confusions", analysis.intent_confusions),
    ]
    if analysis.has_speaker_labels and len(analysis.speakers) > 1:
        tables.append(_build_group_table("speaker", analysis.speakers))
    if len(analysis.intents) > 1:
        tables.append(_build_group_table("intent", analysis.intents))
    return [table for table in tables if table.rows]


def build_noise_table(conditions: Sequence[ConditionResults]) -> Table:
    """Return a row of the main rates for each noise condition."""
    records = []
    for condition in conditions:
        cells, evaluation = {"SNR": condition.label}, condition.evaluation
        if evaluation.words:
            cells["WER"] = _format_percentage(evaluation.words.wer)
        if evaluation.slots:
            cells["understood"] = _format_percentage(evaluation.slots.command_accuracy)
        if evaluation.intent_accuracy is not None:
            cells["intent accuracy"] = _format_percentage(evaluation.intent_accuracy)
        decoded = evaluation.decoded
        if not evaluation.slots:
            cells["correct"] = _format_percentage(sum(d.is_correct for d in decoded) / len(decoded))
        cells["rejected"] = _format_percentage(sum(d.is_rejected for d in decoded) / len(decoded))
        if rejection := condition.rejection:
            cells["false accepts"] = _format_percentage(rejection.get_rates(rejection.threshold)[1])
        if wake_words := condition.wake_words:
            point = wake_words.summarize(wake_words.threshold)
            cells["wake words missed"] = _format_percentage(point["miss_rate"])
            if wake_words.negative_hours:
                cells["false alarms per hour"] = f"{point['false_alarms_per_hour']:,.2f}"
        records.append(cells)
    headings = list(records[0])
    return Table("By SNR", headings, [[row.get(key, "-") for key in headings] for row in records])


def build_curve_tables(condition: ConditionResults) -> list[Table]:
    """Return the error rates of the wake words and of the commands, by threshold."""
    tables = _build_wake_word_tables(condition.wake_words) if condition.wake_words else []
    return tables + ([_build_rejection_table(condition.rejection)] if condition.rejection else [])


def _build_rejection_table(curve: RejectionCurve) -> Table:
    rows = [
        [
            _format_threshold(threshold, curve.threshold),
            *map(_format_percentage, curve.get_rates(threshold)),
            f"{curve.false_accepts_per_hour[quantize_threshold(threshold)]:,.2f}",
        ]
        for threshold in _list_thresholds(curve.threshold, first_tenth=0)
    ]
    false_accepts = f"false accepts, of {curve.out_of_grammar_count}"
    return Table("Commands", ["--min-confidence", "misses", false_accepts, "per hour"], rows)


def _build_wake_word_tables(curve: WakeWordCurve) -> list[Table]:
    """Return the rates by threshold, by false-alarm limit and by wake word."""
    headings = ["missed", "miss rate", "false alarms", "per hour"]

    def format_cells(threshold: float, wake_word: str | None = None) -> list[str]:
        point = curve.summarize(threshold, wake_word)
        cells = [f"{point['missed']} of {point['targets']}", _format_percentage(point["miss_rate"])]
        if not curve.negative_hours:
            return [*cells, "-", "-"]
        return [*cells, str(point["false_alarms"]), f"{point['false_alarms_per_hour']:,.2f}"]

    rows = [
        [_format_threshold(threshold, curve.threshold), *format_cells(threshold)]
        for threshold in _list_thresholds(curve.threshold, first_tenth=1)
    ]
    negatives = f"{curve.negative_hours:.3g} h without a wake word"
    title = negatives if curve.negative_hours else "no --out-of-grammar audio for false alarms"
    tables = [Table(f"Wake words, with {title}", ["--wake-threshold", *headings], rows)]

    rows = []
    rates = {t: curve.summarize(t)["false_alarms_per_hour"] for t in THRESHOLDS[1:].tolist()}
    for limit in FALSE_ALARM_LIMITS:
        if limit * curve.negative_hours >= 1:  # less audio cannot resolve this rate
            lowest = next((t for t, rate in rates.items() if rate <= limit), None)
            rows += [[f"{limit:g}", f"{lowest:.3f}", *format_cells(lowest)]] if lowest else []
    limit_headings = ["limit per hour", "--wake-threshold", *headings]
    tables.append(Table("Lowest threshold within a false-alarm limit", limit_headings, rows))
    if len(curve.targets) > 1:
        rows = [[name, *format_cells(curve.threshold, name)] for name in curve.targets]
        tables.append(Table("By wake word", ["wake word", *headings], rows))
    return [table for table in tables if table.rows]


def format_error(item: AlignedUtterance) -> str:
    """Return the id of `item`, its alignment, and its intent and slots where they are wrong."""
    decoded = item.decoded
    lines = [decoded.utterance.id + " (rejected)" * decoded.is_rejected]
    if item.pairs or decoded.text:
        lines.append(_format_alignment(item.pairs) or f"  HYP {decoded.text}")
    lines += [f"  {name}: expected {a}, got {b}" for name, a, b in list_labels(item) if a != b]
    return "\n".join(lines)


def list_labels(item: AlignedUtterance) -> list[list[str]]:
    """Return [name, reference, hypothesis] for the intent and each slot, where they are known."""
    reference, hypothesis = item.decoded.utterance.slots, item.decoded.slots or {}
    labels = [("intent", item.reference_intent, item.decoded.intent)] * bool(item.reference_intent)
    if reference is not None:
        labels += [(n, reference.get(n), hypothesis.get(n)) for n in reference | hypothesis]
    return [[name, a or GAP, b or GAP] for name, a, b in labels]


def _format_alignment(pairs: Sequence[WordPair], line_width: int = 100) -> str:
    """Return REF, HYP and error-type lines with aligned columns, wrapped at `line_width`."""
    lines: list[str] = []
    for reference, hypothesis in pairs:
        cells = [reference or GAP, hypothesis or GAP, get_error_type((reference, hypothesis))]
        width = max(map(len, cells))
        if not lines or len(lines[-1]) + 1 + width > line_width:
            lines += ["  REF", "  HYP", "     "]
        for row, cell in enumerate(cells, -len(cells)):
            lines[row] += " " + cell.ljust(width)
    return "\n".join(line.rstrip() for line in lines if line.strip())


def get_error_type(pair: WordPair) -> str:
    """Return I for an insertion, D for a deletion, S for a substitution, and else ""."""
    reference, hypothesis = pair
    if reference == hypothesis:
        return ""
    return "I" if reference is None else "D" if hypothesis is None else "S"


def _build_confusion_table(title: str, confusions: Sequence[tuple[WordPair, int]]) -> Table:
    rows = [[a or GAP, b or GAP, str(count)] for (a, b), count in confusions]
    return Table(f"{title}, most frequent first", ["reference", "hypothesis", "count"], rows, 2)


def _build_group_table(key: str, groups: Mapping[str, GroupCounts]) -> Table:
    rows = [
        [
            name,
            str(group.utterances),
            _format_percentage(group.correct / group.utterances),
            str(group.rejected),
            _format_percentage(group.wer),
        ]
        for name, group in groups.items()
    ]
    return Table(f"By {key}, worst first", [key, "utterances", "correct", "rejected", "WER"], rows)


def _list_thresholds(in_use: float, *, first_tenth: int) -> list[float]:
    """Return `in_use` and the multiples of 0.1 from `first_tenth` / 10 to 0.9, ascending."""
    return sorted({in_use, *{n / 10 for n in range(first_tenth, 10)} - {round(in_use, 2)}})


def _format_threshold(threshold: float, in_use: float) -> str:
    return f"{threshold:.2f}" + " (in use)" * (threshold == in_use)


def _format_percentage(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
