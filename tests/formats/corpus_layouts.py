"""Writers of every corpus layout: each takes a directory and clips, and returns its path."""

import csv
import gzip
import json
from itertools import groupby
from typing import NamedTuple

import numpy as np
import soundfile

from dmhmm.formats.transcripts import format_textgrid

RATE = 16000


class Clip(NamedTuple):
    id: str
    speaker: str
    text: str
    samples: np.ndarray

    @property
    def seconds(self):
        return len(self.samples) / RATE


def write_file(path, content):
    """Write text, bytes, samples, or rows of JSON or of a table, by the type and the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(path, content, RATE)
    elif isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif ".jsonl" in path.suffixes:
        data = "".join(json.dumps(row) + "\n" for row in content).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    elif path.suffix == ".json":
        path.write_text(json.dumps(content, indent=2))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, "excel-tab" if path.suffix == ".tsv" else "excel").writerows(content)
    return path


def write_clips(root, clips, pattern, content=lambda clip: clip.samples):
    for clip in clips:
        write_file(root / pattern.format(**clip._asdict()), content(clip))


def write_long_recordings(root, clips):
    """Write SPEAKER.wav with pauses between the clips; yield each clip and its first sample."""
    for speaker, group in groupby(clips, key=lambda clip: clip.speaker):
        samples = np.zeros(1234, np.int16)
        for clip in group:
            yield clip, len(samples)
            samples = np.r_[samples, clip.samples, np.zeros(3000, np.int16)]
        write_file(root / f"{speaker}.wav", samples)


def write_manifest(root, clips):
    write_clips(root, clips, "{id}.wav")
    rows = [(f"{c.id}.wav", c.text, c.speaker) for c in clips]
    return write_file(root / "corpus.csv", [("audio", "text", "speaker"), *rows])


def write_sphinx(root, clips):
    write_clips(root, clips, "wav/{speaker}/{id}.wav")
    write_file(
        root / "etc/a.transcription", "".join(f"<s> {c.text} </s> ({c.id})\n" for c in clips)
    )
    return write_file(root / "etc/a.fileids", "".join(f"{c.speaker}/{c.id}\n" for c in clips))


def write_kaldi(root, clips):
    spans = [(c, first / RATE) for c, first in write_long_recordings(root, clips)]
    lines = {
        "wav.scp": {f"session_{c.speaker} {c.speaker}.wav" for c in clips},
        "segments": [f"{c.id} session_{c.speaker} {t} {t + c.seconds}" for c, t in spans],
        "text": [f"{c.id} {c.text}" for c in clips],
        "utt2spk": [f"{c.id} {c.speaker}" for c in clips],
    }
    for name, content in lines.items():
        write_file(root / name, "\n".join(content))
    return root


def write_librispeech(root, clips):
    write_clips(root, clips, "{speaker}/1/{id}.flac")
    for speaker, group in groupby(clips, key=lambda clip: clip.speaker):
        lines = "".join(f"{c.id} {c.text.upper()}\n" for c in group)
        write_file(root / f"{speaker}/1/{speaker}-1.trans.txt", lines)
    return root


def write_mfa_by_speaker(root, clips):
    write_clips(root, clips, "{speaker}/{id}.wav")
    write_clips(root, clips, "{speaker}/{id}.lab", lambda clip: clip.text)
    return root


def write_mfa_flat(root, clips):
    write_clips(root, clips, "{id}.flac")
    write_clips(root, clips, "{id}.txt", lambda clip: f"\ufeff{clip.text.capitalize()}.\r\n")
    write_file(root / "README.txt", "Recorded in May.")
    return root


def write_mfa_textgrid(root, clips):
    spans = [(c, first / RATE) for c, first in write_long_recordings(root, clips)]
    for speaker, group in groupby(spans, key=lambda span: span[0].speaker):
        tiers = {speaker: [(c.text, t, t + c.seconds) for c, t in group], "notes": [("x", 0, 1)]}
        write_file(root / f"{speaker}.TextGrid", format_textgrid(tiers, 0).encode("utf-16"))
    return root


def write_mfa_alignments(root, clips):
    def format_alignment(clip):
        words = [(word, i / 10, (i + 1) / 10) for i, word in enumerate(["sil", *clip.text.split()])]
        return format_textgrid({"words": words, "phones": [("AH", 0, 0.1)]}, clip.seconds)

    write_clips(root, clips, "{speaker}/{id}.wav")
    write_clips(root, clips, "{speaker}/{id}.TextGrid", format_alignment)
    return root


def write_timit(root, clips):
    write_clips(root, clips, "DR1/{speaker}/{id}.WAV")
    write_clips(root, clips, "DR1/{speaker}/{id}.TXT", lambda c: f"0 {len(c.samples)} {c.text}.")
    return root


def write_libritts(root, clips):
    write_clips(root, clips, "{speaker}/{id}.wav")
    write_clips(root, clips, "{speaker}/{id}.normalized.txt", lambda clip: clip.text)
    write_clips(root, clips, "{speaker}/{id}.original.txt", lambda _: "No. 1")
    return root


def write_hugging_face(root, clips):
    write_clips(root, clips, "data/{id}.wav")
    rows = [(f"data/{c.id}.wav", c.text, c.speaker) for c in clips]
    write_file(root / "metadata.csv", [("file_name", "transcription", "speaker_id"), *rows])
    return root


def write_hugging_face_subdirectory(root, clips):
    return write_hugging_face(root, clips) / "data"


def write_hugging_face_split(root, clips):
    write_clips(root, clips, "train/{id}.wav")
    rows = [{"file_name": f"{c.id}.wav", "text": c.text, "speaker": c.speaker} for c in clips]
    write_file(root / "train/metadata.jsonl", rows)
    return root


def write_ljspeech(root, clips):
    write_clips(root, clips, "wavs/{id}.wav")
    write_file(root / "metadata.csv", "".join(f'{c.id}|"No. 1|"{c.text}\n' for c in clips))
    return root


def write_piper(root, clips):
    write_clips(root, clips, "wavs/{id}.wav")
    write_file(root / "metadata.csv", "".join(f"{c.id}|{c.speaker}|{c.text}\n" for c in clips))
    return root


def make_lhotse_recording(speaker):
    source = {"type": "file", "channels": [0], "source": f"audio/{speaker}.wav"}
    return {"id": f"session_{speaker}", "sources": [source], "sampling_rate": RATE}


def make_lhotse_supervision(clip, start):
    times = {"start": start, "duration": clip.seconds, "channel": 0}
    labels = {"text": clip.text, "speaker": clip.speaker, "language": "English"}
    return {"id": clip.id, "recording_id": f"session_{clip.speaker}", **times, **labels}


def write_lhotse(root, clips):
    spans = write_long_recordings(root / "audio", clips)
    supervisions = [make_lhotse_supervision(clip, first / RATE) for clip, first in spans]
    write_file(root / "manifests/a_supervisions_dev.jsonl.gz", supervisions)
    recordings = map(make_lhotse_recording, {clip.speaker for clip in clips})
    write_file(root / "manifests/a_recordings_dev.jsonl.gz", recordings)
    return root / "manifests"


def write_lhotse_recordings(root, clips):
    return write_lhotse(root, clips) / "a_recordings_dev.jsonl.gz"


def write_lhotse_cuts(root, clips):
    cuts = [
        {
            "id": f"cut-{clip.id}",
            "start": first / RATE - 0.05,
            "duration": clip.seconds + 0.1,
            "supervisions": [make_lhotse_supervision(clip, 0.05)],
            "recording": make_lhotse_recording(clip.speaker),
            "type": "MonoCut",
        }
        for clip, first in write_long_recordings(root / "audio", clips)
    ]
    return write_file(root / "dev.jsonl", cuts)


def write_speechbrain_csv(root, clips):
    rows = [
        (
            c.id,
            round(c.seconds, 1),
            f"$data_root/{c.speaker}.wav",
            n,
            n + len(c.samples),
            c.speaker,
            c.text,
        )
        for c, n in write_long_recordings(root, clips)
    ]
    header = "ID", "duration", "wav", "start", "stop", "spk_id", "wrd"
    return write_file(root / "save/dev.csv", [header, *rows])


def write_speechbrain_json(root, clips):
    write_clips(root, clips, "{speaker}/{id}.wav")
    entries = {
        c.id: {
            "wav": f"{{data_root}}/{c.speaker}/{c.id}.wav",
            "length": c.seconds,
            "words": c.text,
            "spk_id": c.speaker,
        }
        for c in clips
    }
    return write_file(root / "dev.json", entries)


def write_speechbrain_segments(root, clips):
    entries = {
        c.id: {
            "wav": {"file": f"{c.speaker}.wav", "start": n, "stop": n + len(c.samples)},
            "words": c.text,
            "spk_id": c.speaker,
        }
        for c, n in write_long_recordings(root, clips)
    }
    return write_file(root / "dev.json", entries)


def write_common_voice(root, clips):
    write_clips(root, clips, "clips/{id}.flac")
    header = "client_id", "path", "sentence_id", "sentence", "up_votes", "locale", "segment"
    rows = [(c.speaker, f"{c.id}.flac", "0f", f"{c.text}.", 2, "en", "") for c in clips]
    write_file(root / "validated.tsv", [header, *rows])
    write_file(root / "invalidated.tsv", [header, rows[0]])
    return root


def write_vctk(root, clips):
    write_clips(root, clips, "wav48_silence_trimmed/{speaker}/{id}_mic1.flac")
    write_clips(root, clips, "wav48_silence_trimmed/{speaker}/{id}_mic2.flac", lambda c: -c.samples)
    write_clips(root, clips, "txt/{speaker}/{id}.txt", lambda clip: f"{clip.text}.\n")
    return root


def write_vctk_audio_directory(root, clips):
    write_clips(root, clips, "wav48/{speaker}/{id}.wav")
    write_clips(root, clips, "txt/{speaker}/{id}.txt", lambda clip: clip.text)
    return root / "wav48"


def write_speech_commands(root, clips):
    names = [f"{c.text.replace(' ', '_')}/{c.speaker}_nohash_{i}.wav" for i, c in enumerate(clips)]
    for name, clip in zip(names, clips, strict=True):
        write_file(root / name, clip.samples)
    for name in "_background_noise_/hum.wav", "go/a_nohash_0.wav", "go/b_nohash_0.wav":
        write_file(root / name, clips[0].samples)
    write_file(root / "validation_list.txt", "go/a_nohash_0.wav\n")
    return write_file(root / "testing_list.txt", "\n".join(names))


LAYOUTS = {
    write.__name__.removeprefix("write_"): write
    for write in (
        *(write_manifest, write_sphinx, write_kaldi, write_librispeech, write_timit),
        *(write_mfa_by_speaker, write_mfa_flat, write_mfa_textgrid, write_mfa_alignments),
        *(write_hugging_face, write_hugging_face_subdirectory, write_hugging_face_split),
        *(write_ljspeech, write_piper, write_libritts, write_vctk, write_vctk_audio_directory),
        *(write_lhotse, write_lhotse_recordings, write_lhotse_cuts, write_common_voice),
        *(write_speechbrain_csv, write_speechbrain_json, write_speechbrain_segments),
        write_speech_commands,
    )
}
