"""Word and phone times of whole recordings, from their utterances' transcripts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.transcripts import Interval, format_ctm, format_textgrid
from dmhmm.tools.common.batch import run_batch
from dmhmm.tools.common.result_formats import make_recording_ids
from dmhmm.trainer.evaluation.forced_alignment import Alignment, ForcedAligner
from dmhmm.trainer.model import Model


@dataclass
class AlignedRecording:
    """Times in seconds from a recording's start, by level ("words" or "phones") and speaker."""

    name: str
    duration_seconds: float = 0.0
    tiers: dict[tuple[str, str], list[Interval]] = field(default_factory=dict)
    #: One message per utterance that could not be aligned.
    problems: list[str] = field(default_factory=list)

    def to_ctm(self, level: str = "words") -> str:
        items = [item for (kind, _), tier in self.tiers.items() if kind == level for item in tier]
        return format_ctm(self.name, sorted(items, key=lambda item: item[1]))

    def to_textgrid(self) -> str:
        """Return a Praat TextGrid with a word tier and a phone tier per speaker."""
        single_speaker = len({speaker for _, speaker in self.tiers}) == 1
        named_tiers = {
            level if single_speaker else f"{speaker} - {level}": tier
            for (level, speaker), tier in self.tiers.items()
        }
        return format_textgrid(named_tiers, self.duration_seconds)


def align_recordings(
    model: Model,
    utterances: Sequence[Utterance],
    *,
    lexicon: Lexicon | None = None,
    jobs: int | None = None,
) -> Iterator[AlignedRecording]:
    """Align every utterance, and yield the times recording by recording."""
    recordings = defaultdict(list)
    for utterance in utterances:
        recordings[utterance.recording or (utterance.audio, utterance.command)].append(utterance)
    groups = [sorted(group, key=lambda u: u.start) for group in recordings.values()]
    file_ids = make_recording_ids([group[0].audio for group in groups]) if groups else []

    def align_utterance(aligner: ForcedAligner, utterance: Utterance) -> tuple[Alignment, float]:
        samples = utterance.read(model.analysis.sample_rate)
        return aligner.align(samples, utterance.words), len(samples) / model.analysis.sample_rate

    ordered = [utterance for group in groups for utterance in group]
    aligner = ForcedAligner(model, [word for u in ordered for word in u.words], lexicon)
    outputs = run_batch(align_utterance, ordered, create_state=lambda: aligner, jobs=jobs)
    for file_id, group in zip(file_ids, groups, strict=True):
        # The name is also a TextGrid's path, which must stay inside the output directory.
        name = re.sub(r"^[/\\]|^\w:|\.\.(?=[/\\])", "_", group[0].recording or file_id)
        recording = AlignedRecording(name)
        for utterance, output in zip(group, outputs, strict=False):
            if isinstance(output, InputError):
                recording.problems.append(f"{utterance.id}: {output}")
                continue
            (alignment, seconds), offset = output, utterance.start
            recording.duration_seconds = max(recording.duration_seconds, offset + seconds)
            for level, intervals in (("words", alignment.words), ("phones", alignment.phones)):
                tier = recording.tiers.setdefault((level, utterance.speaker), [])
                tier += [(label, offset + start, offset + end) for label, start, end in intervals]
        yield recording
