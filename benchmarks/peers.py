"""PocketSphinx and Kaldi at their fastest good settings for AN4. A missing peer skips its test."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import soundfile

SAMPLE_RATE = 16000

POCKETSPHINX_SETTINGS = {
    "fwdflat": False,
    "bestpath": False,
    "pl_window": 0,
    "lw": 10,
    "topn": 1,
    "beam": 1e-54,
    "pbeam": 1e-54,
    "lpbeam": 1e-45,
    "wbeam": 1e-32,
    "lponlybeam": 1e-32,
}

KALDI_PIPELINE = (
    "compute-mfcc-feats --use-energy=false --dither=0 scp:- ark:-"
    " | apply-cmvn-online global_cmvn ark:- ark:-"
    " | splice-feats ark:- ark:-"
    " | transform-feats final.mat ark:- ark:-"
    " | gmm-decode-faster --beam=9 --acoustic-scale=0.0667 final.mdl HCLG.fst ark:- ark,t:-"
)


def find_peer_model(corpora: Path, name: str) -> Path:
    directory = corpora.parent / "peers" / name
    if not directory.is_dir():
        pytest.skip(f"needs the AN4 model of {name} in {directory}")
    return directory


class PocketSphinx:
    def __init__(self, corpora: Path):
        pocketsphinx = pytest.importorskip("pocketsphinx", reason='needs `pip install ".[bench]"`')
        self.decoder = pocketsphinx.Decoder(
            hmm=str(find_peer_model(corpora, "pocketsphinx")),
            dict=str(corpora / "an4/etc/an4.dic"),
            lm=str(corpora / "an4/etc/an4.lm"),
            loglevel="FATAL",
            **POCKETSPHINX_SETTINGS,
        )

    def transcribe(self, chunks: list[bytes]) -> str:
        """One chunk is a whole clip, which PocketSphinx may normalise as a whole."""
        self.decoder.start_utt()
        for chunk in chunks:
            self.decoder.process_raw(chunk, full_utt=len(chunks) == 1)
        self.decoder.end_utt()
        return hypothesis.hypstr if (hypothesis := self.decoder.hyp()) else ""


class Kaldi:
    """Kaldi's programs on a list of WAV files, which this writes into `directory`."""

    def __init__(self, corpora: Path, clips, directory: Path):
        if not shutil.which("gmm-decode-faster"):
            pytest.skip("needs Kaldi's programs on PATH (conda-forge: kaldi=*=cpu*)")
        self.model = find_peer_model(corpora, "kaldi")
        self.words = dict(line.split()[::-1] for line in _read_lines(self.model / "words.txt"))
        self.entries = []
        for index, clip in enumerate(clips):
            soundfile.write(directory / f"{index}.wav", clip, SAMPLE_RATE)
            self.entries.append(f"{index} {directory / f'{index}.wav'}\n")

    def transcribe(self, count: int) -> list[str]:
        """Decode the first `count` clips."""
        stdout = subprocess.run(
            KALDI_PIPELINE,
            shell=True,
            input="".join(self.entries[:count]),
            cwd=self.model,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        hypotheses = {key: words for key, *words in map(str.split, stdout.splitlines())}
        return [" ".join(map(self.words.get, hypotheses.get(str(key), []))) for key in range(count)]


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()
