"""Read audio of any rate, channel count and sample type as mono int16 at a given rate."""

import io
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray
from soundfile import LibsndfileError, SoundFile

from dmhmm.formats import audio_streams
from dmhmm.formats.audio_levels import (
    FULL_SCALE,
    Block,
    FloatRange,
    compute_downmix_gains,
    estimate_float_range,
)
from dmhmm.formats.audio_streams import TruncatedStreamError
from dmhmm.formats.errors import InputError

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".nist", ".oga", ".ogg", ".opus", ".rf64"}
    | {".sph", ".w64", ".wav"}
)

_MIN_RATE, _MAX_RATE = 1_000, 768_000
_BLOCK_FRAMES = 1 << 16
#: After a seek, an MP3 decoder gives silence until it has refilled its bit reservoir.
_MPEG_PREROLL = 1 << 15
#: Segment times are often rounded up, so `end` may exceed the duration by this much.
_END_TOLERANCE_SECONDS = 0.5
#: A lossy decoder may return a last packet less than its header states.
_LENGTH_TOLERANCE_SECONDS = 0.15
#: Programs that write to a pipe declare a placeholder data size of at least this value.
_UNKNOWN_LENGTH_BYTES = 0x7F00_0000
_UNKNOWN_FRAME_COUNT = np.iinfo(np.int64).max
#: libsndfile's SF_ERR_UNRECOGNISED_FORMAT.
_UNRECOGNIZED_FORMAT = 1
#: libsndfile reports truncation only in its log.
_SIZE_MISMATCH_LOG = re.compile(r"(?:data|SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)")
_TRUNCATION_LOG = re.compile(r"lacks an end-of-stream bit.*Junk after|from 'ds64' chunk", re.DOTALL)
_SPHERE_SAMPLE_COUNT = re.compile(rb"\nsample_count +-i +(\d{1,18})")


class AudioBytes(NamedTuple):
    """The contents of an audio file in memory, with a `name` for error messages."""

    name: str
    data: bytes

    def __str__(self) -> str:
        return self.name


AudioSource = str | Path | AudioBytes


class AudioInfo(NamedTuple):
    """A recording's native sample rate in Hz and its duration. Both are 0 for an empty file."""

    rate: int
    seconds: float


class _Stream(NamedTuple):
    """One of the consecutive streams of a file. Most files have one."""

    source: Path | bytes
    rate: int
    channel_count: int
    frame_count: int
    is_float: bool
    #: Decoding starts this many frames before the first one that is needed.
    preroll: int

    @property
    def seconds(self) -> float:
        return self.frame_count / self.rate


class _SequentialFile(SoundFile):
    """SoundFile without its seek after every read, which fails in a FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


def read_audio_info(path: AudioSource) -> AudioInfo:
    """Return a recording's duration and sample rate: the lowest, if its streams differ."""
    with _convert_read_errors(path):
        streams = _list_streams(path)
    rate = min((stream.rate for stream in streams), default=0)
    return AudioInfo(rate, sum((stream.seconds for stream in streams), 0.0))


def read_audio(
    path: AudioSource,
    sample_rate: int,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
) -> NDArray[np.int16]:
    """Return mono int16 samples at `sample_rate` Hz, from `start` to `end` seconds.

    `channel` selects one channel, counted from 0, instead of the downmix.
    """
    blocks = stream_audio(path, sample_rate, start=start, end=end, channel=channel)
    return np.concatenate([np.zeros(0, np.int16), *blocks])


def stream_audio(
    path: AudioSource,
    sample_rate: int,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
) -> Iterator[NDArray[np.int16]]:
    """Yield the samples of read_audio in blocks, without holding the decoded recording."""
    with _convert_read_errors(path):
        for stream, span in _select_spans(_list_streams(path), path, start, end):
            blocks = _read_mono_blocks(stream, span, channel, path)
            yield from resample_blocks(blocks, stream.rate, sample_rate)


def resample_blocks(
    blocks: Iterable[NDArray[np.float32] | NDArray[np.int16]], from_rate: int, to_rate: int
) -> Iterator[NDArray[np.int16]]:
    """Resample a stream of mono `blocks` in int16 scale, then round and saturate it."""

    def round_samples(block: NDArray[np.float32] | NDArray[np.int16]) -> NDArray[np.int16]:
        return np.rint(block).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)

    if from_rate == to_rate:
        yield from map(round_samples, blocks)
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in blocks:
        yield round_samples(resampler.resample_chunk(block.astype(np.float32, copy=False)))
    yield round_samples(resampler.resample_chunk(np.zeros(0, np.float32), last=True))


@contextmanager
def _convert_read_errors(path: AudioSource) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}; check the path") from None
    except TruncatedStreamError:
        raise InputError(
            f"{path}: truncated or unfinalized: the header's length is not that of the samples; "
            "copy it again, or recover the samples with `sox --ignore-length IN OUT.wav`"
        ) from None
    except LibsndfileError as error:
        raise InputError(
            f"{path}: corrupt, or not audio in a known format ({error.error_string.rstrip('.')}); "
            "expected a complete WAV, FLAC, Ogg, Opus or MP3 file. "
            "Convert other formats with `ffmpeg -i IN OUT.wav`"
        ) from None


def _list_streams(path: AudioSource) -> list[_Stream]:
    if isinstance(path, AudioBytes):
        streams = _index_streams(path.data, path.data) if path.data else []
    elif Path(path).is_fifo():
        raise InputError(f"{path}: a pipe is not seekable; save the audio to a file")
    else:
        status = Path(path).stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        # A small file can be rewritten within the resolution of its timestamps.
        is_large = status.st_size > 1 << 22
        streams = (_index_file if is_large else _index_file.__wrapped__)(Path(path), version)
    for stream in streams:
        if not _MIN_RATE <= stream.rate <= _MAX_RATE:
            raise InputError(f"{path}: sample rate {stream.rate} Hz is outside 1 to 768 kHz")
    return streams


@lru_cache(maxsize=2)  # a corpus reads many segments of one long recording
def _index_file(path: Path, _version: object) -> list[_Stream]:
    with path.open("rb") as file:
        if not file.seek(0, os.SEEK_END):
            return []
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _index_streams(path, data)


def _index_streams(source: Path | bytes, data: audio_streams.Buffer) -> list[_Stream]:
    """Return the streams of `source`, whose contents are `data`."""
    if audio_streams.has_mpeg_signature(data):
        parts = audio_streams.split_mpeg_streams(data)
    else:
        parts = audio_streams.split_concatenated_streams(data)
    if not parts:
        try:
            return [_inspect_stream(source, data)]
        except LibsndfileError as error:
            if error.code != _UNRECOGNIZED_FORMAT:
                raise
            # A capture of an MP3 stream starts in the middle of a frame.
            parts = audio_streams.split_mpeg_streams(data)
            if 2 * sum(map(len, parts)) < len(data):
                raise
    return [_inspect_stream(part, part) for part in parts]


def _open_stream(source: Path | bytes) -> SoundFile:
    if isinstance(source, bytes):
        return _SequentialFile(io.BytesIO(source))
    # Open by descriptor, so that the format is detected from content, not the suffix.
    with source.open("rb") as file:
        return _SequentialFile(os.dup(file.fileno()))


def _inspect_stream(source: Path | bytes, data: audio_streams.Buffer) -> _Stream:
    with _open_stream(source) as file:
        if _is_truncated(file, data):
            raise TruncatedStreamError
        frame_count, preroll = file.frames, _MPEG_PREROLL if file.format == "MP3" else 0
        if frame_count == _UNKNOWN_FRAME_COUNT:  # as an encoder writes to a pipe
            frame_count = preroll = _skip_frames(file, frame_count)
        elif not SoundFile.seekable(file):  # telephone codecs
            preroll = frame_count
        is_float = file.subtype in ("FLOAT", "DOUBLE")
        return _Stream(source, file.samplerate, file.channels, frame_count, is_float, preroll)


def _is_truncated(file: SoundFile, data: audio_streams.Buffer) -> bool:
    mismatch = _SIZE_MISMATCH_LOG.search(file.extra_info)
    sphere_count = _SPHERE_SAMPLE_COUNT.search(data[:1024]) if file.format == "NIST" else None
    return bool(
        (mismatch and int(mismatch[2]) + 1 < int(mismatch[1]) < _UNKNOWN_LENGTH_BYTES)
        or _TRUNCATION_LOG.search(file.extra_info)
        # Some writers count the samples of all channels together.
        or (sphere_count and file.frames < int(sphere_count[1]) != file.frames * file.channels)
        or (file.format == "OGG" and file.frames == _UNKNOWN_FRAME_COUNT)
        or (file.format == "WAV" and file.frames == 0 and len(data) > 4096)
        or (data[:4] == b"RIFF" and audio_streams.has_undeclared_wav_samples(data))
    )


def _skip_frames(file: SoundFile, max_count: int) -> int:
    """Decode and discard up to `max_count` frames, and return their number."""
    count = 0
    while count < max_count and (size := len(file.read(min(_BLOCK_FRAMES, max_count - count)))):
        count += size
    return count


def _select_spans(
    streams: list[_Stream], path: AudioSource, start: float, end: float | None
) -> Iterator[tuple[_Stream, range]]:
    """Yield the frames of each stream that lie between `start` and `end` seconds."""
    seconds = sum(stream.seconds for stream in streams)
    end = seconds if end is None else end
    if streams and (not 0 <= start <= min(end, seconds) or end > seconds + _END_TOLERANCE_SECONDS):
        raise InputError(
            f"{path}: segment {start:g} to {end:g} s is outside the duration ({seconds:.2f} s); "
            "give times in seconds, within the recording"
        )
    for stream in streams:
        first, last = round(start * stream.rate), round(end * stream.rate)
        if span := range(max(first, 0), min(last, stream.frame_count)):
            yield stream, span
        start, end = start - stream.seconds, end - stream.seconds


def _read_mono_blocks(
    stream: _Stream, span: range, channel: int | None, path: AudioSource
) -> Iterator[Block]:
    """Yield the downmix, or `channel`, of the frames `span`, in int16 scale."""
    if channel is not None and not 0 <= channel < stream.channel_count:
        raise InputError(f"{path}: no channel {channel}; expected 0 to {stream.channel_count - 1}")
    read_blocks = partial(_read_blocks, stream, span, path)
    if stream.is_float:
        read_blocks = partial(read_blocks, estimate_float_range(read_blocks, stream.rate))
    if channel is None and stream.channel_count > 1:
        gains = compute_downmix_gains(read_blocks(), stream.rate, stream.channel_count)
        return ((block * (gains * FULL_SCALE)).sum(1, np.float32) for block in read_blocks())
    return (block[:, channel or 0] * FULL_SCALE for block in read_blocks())


def _read_blocks(
    stream: _Stream, span: range, path: AudioSource, float_range: FloatRange | None = None
) -> Iterator[Block]:
    with _open_stream(stream.source) as file:
        if span.start > stream.preroll:
            file.seek(span.start - stream.preroll)
        _skip_frames(file, min(span.start, stream.preroll))
        remaining = len(span)
        while remaining and len(block := file.read(min(_BLOCK_FRAMES, remaining), "float32", True)):
            remaining -= len(block)
            if stream.is_float and not np.isfinite(block).all():
                raise InputError(f"{path}: contains NaN or infinite samples; export it again")
            if float_range:
                block[np.abs(block) > float_range.outlier_threshold] = 0
                block /= float_range.full_scale
            yield block
    if remaining > _LENGTH_TOLERANCE_SECONDS * stream.rate:
        raise TruncatedStreamError
