"""Make the demo's synthetic speech with espeak-ng: python -m dmhmm.tools.make_demo_corpus"""

import math
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from dmhmm.formats.audio import AudioBytes, read_audio
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.language.jsgf import read_jsgf

OUTPUT_DIRECTORY = Path(__file__).parent / "data" / "demo"
SAMPLE_RATE = 16_000
#: libsndfile's scale for Opus. This is about 14 kbit/s.
COMPRESSION_LEVEL = 0.968

#: British English is "en": under the name "en-gb", espeak-ng 1.51 ignores the variant.
ACCENTS = ("en-us", "en", "en-us-nyc", "en-gb-x-rp", "en-us", "en-gb-x-gbclan", "en-029")
#: espeak-ng's voice variants, and the number of commands per variant.
SPLITS = {
    "train": (
        "m1 m2 m3 m4 m6 m7 f1 f2 f4 f5 klatt klatt2 klatt4 Alex Alicia Andrea Andy Denis Gene "
        "Hugo Lee Mario Michael adam anika antonio aunty belinda benjamin boris david edward "
        "grandma grandpa iven john max paul quincy steph",
        16,
    ),
    "test": ("m5 m8 f3 klatt3 Annie Jacky linda robert travis victor", 10),
}


def main() -> None:
    grammar = read_jsgf(OUTPUT_DIRECTORY / "commands.gram")
    rng = np.random.default_rng(0)
    for split, (variants, command_count) in SPLITS.items():
        directory = OUTPUT_DIRECTORY / split
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        lines = defaultdict(list)
        for index, variant in enumerate(sorted(variants.split(), key=str.lower)):
            voice, speaker = f"{ACCENTS[index % len(ACCENTS)]}+{variant}", variant.lower()
            sentences = [sample_sentence(grammar, rng) for _ in range(command_count)]
            clips = synthesize_speaker(voice, sentences, rng)
            audio = directory / f"{speaker}.opus"
            encoding = {"format": "OGG", "subtype": "OPUS", "compression_level": COMPRESSION_LEVEL}
            soundfile.write(audio, np.concatenate(clips), SAMPLE_RATE, **encoding)
            lines["wav.scp"].append(f"{speaker} {audio.name}")
            times = np.cumsum([0, *map(len, clips)]) / SAMPLE_RATE
            for position, sentence in enumerate(sentences):
                key = f"{speaker}-{position:02}"
                start, end = times[position : position + 2]
                lines["text"].append(f"{key} {sentence}")
                lines["segments"].append(f"{key} {speaker} {start:.2f} {end:.2f}")
                lines["utt2spk"].append(f"{key} {speaker}")
        for name, rows in lines.items():
            (directory / name).write_text("\n".join(rows) + "\n", encoding="utf-8")


def sample_sentence(grammar: WordAcceptor, rng: np.random.Generator) -> str:
    """Sample a sentence from `grammar`, according to its arc probabilities."""
    state, words = 0, []
    while state not in grammar.finals:
        arcs = [arc for arc in grammar.arcs if arc.source == state]
        arc = arcs[rng.choice(len(arcs), p=[math.exp(-arc.cost) for arc in arcs])]
        if arc.symbol:
            words.append(arc.symbol.word)
        state = arc.target
    return " ".join(words)


def synthesize_speaker(
    voice: str, sentences: list[str], rng: np.random.Generator
) -> list[NDArray[np.float64]]:
    """Synthesize `sentences` with one speaker's random speed, pitch, level and SNR."""
    speed, pitch = rng.uniform(150, 200), rng.uniform(35, 65)
    level_db, snr_db = rng.uniform(-32, -22), rng.uniform(22, 38)
    clips = []
    for sentence in sentences:
        speech = synthesize_sentence(
            voice, sentence, speed + rng.uniform(-20, 20), pitch + rng.uniform(-10, 10)
        )
        speech *= 10 ** ((level_db + rng.uniform(-4, 4)) / 20) / speech.std()
        step = (
            SAMPLE_RATE // 100
        )  # whole hundredths of a second, so that the segments' times are exact
        before, after = step * rng.integers(12, 30, size=2)
        clip = np.pad(speech, (before, after + -len(speech) % step))
        noise = np.convolve(rng.standard_normal(len(clip)), 0.8 ** np.arange(32), "same")
        clips.append(clip + noise * 10 ** ((level_db - snr_db) / 20) / noise.std())
    return clips


def synthesize_sentence(
    voice: str, sentence: str, speed: float, pitch: float
) -> NDArray[np.float64]:
    options = ["-v", voice, "-s", f"{speed:.0f}", "-p", f"{pitch:.0f}", "-a", "60", "-z"]
    wav = subprocess.run(
        ["espeak-ng", *options, "--stdout", sentence], capture_output=True, check=True
    )
    return np.trim_zeros(read_audio(AudioBytes(voice, wav.stdout), SAMPLE_RATE)).astype(np.float64)


if __name__ == "__main__":
    main()
