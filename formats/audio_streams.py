"""Split an audio file into the streams that libsndfile decodes completely.

libsndfile stops at the end of the first stream of a concatenated file. In MP3 it also trusts the
Xing header's frame count, estimates a missing one from the first frame's bit rate, and fails on
padding and on some tags. This module only finds stream and frame boundaries; it decodes nothing.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

Buffer = bytes | mmap.mmap

_FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
#: A page with the beginning-of-stream flag and a granule position of 0.
_OGG_START = re.compile(rb"OggS\x00\x02\x00{8}")
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
_CHUNK_HEADER = re.compile(rb"[ -~]{4}(.{4})", re.DOTALL)
#: What may follow a WAV file's chunks: a tag, or zeros to the end.
_WAV_TRAILER = re.compile(rb"ID3|TAG|APETAGEX|\x00*+\Z")
_MAX_IGNORED_BYTES = 4096
_MPEG_SYNC = re.compile(rb"\xff[\xe2-\xfd]|ID3")

#: Bit rates in kbit/s by index, from ISO/IEC 11172-3 and 13818-3.
_MPEG1_LAYER2_RATES = (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0)
_MPEG1_LAYER3_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
#: Synchronization needs this many consecutive frames, as one header can occur by chance.
_SYNC_FRAMES = 4
#: The sizes of a Xing header's optional fields: frame count, byte count, seek table, quality.
_XING_FIELD_BYTES = (4, 4, 100, 4)
#: LAME's extension of the Xing header holds the encoder's delay and padding.
_LAME_TAG_BYTES = 36


class TruncatedStreamError(ValueError):
    """A stream ends before the length that its header states."""


class _FrameHeader(NamedTuple):
    size: int
    #: The offset of a Xing header in the frame, or 0 in Layer II, which has none.
    xing_offset: int
    #: The version, layer, sample rate index and whether it is mono.
    stream_format: tuple[int, int, int, bool]


def split_concatenated_streams(data: Buffer) -> list[bytes]:
    """Return the files in concatenated Ogg, FLAC or WAV `data`, or [] if there is only one."""
    starts = [0]
    if data[:4] == b"fLaC":
        starts += [match.start() for match in _FLAC_START.finditer(data, 1)]
    elif data[:4] == b"OggS":
        # Consecutive beginning-of-stream pages are multiplexed streams of one link.
        pages = pairwise(match.start() for match in _OGG_START.finditer(data))
        starts += [start for previous, start in pages if data.find(b"OggS", previous + 1) < start]
    elif data[:4] == b"RIFF":
        while True:
            end = starts[-1] + 8 + int.from_bytes(data[starts[-1] + 4 : starts[-1] + 8], "little")
            if (start := data.find(b"RIFF", end, end + 5)) < 0:  # after an optional pad byte
                break
            starts.append(start)
    return [data[start:end] for start, end in pairwise([*starts, len(data)])] if starts[1:] else []


def has_undeclared_wav_samples(data: Buffer) -> bool:
    """Return whether WAV `data` continues past its chunks, as when a recorder was interrupted."""
    offset, has_samples = 12, False
    while header := _CHUNK_HEADER.match(data, offset):
        size = int.from_bytes(header[1], "little")
        if has_samples and header.end() + size > len(data):
            break  # samples that resemble a chunk header
        has_samples |= header[0].startswith(b"data")
        offset = header.end() + size
        offset += size % 2 and data[offset : offset + 1] == b"\0"  # some writers omit the pad byte
    is_long = len(data) - offset > _MAX_IGNORED_BYTES
    return has_samples and is_long and not _WAV_TRAILER.match(data, offset)


def has_mpeg_signature(data: Buffer) -> bool:
    """Return whether `data` starts with an ID3 tag or an MPEG frame header."""
    return _MPEG_SYNC.match(data) is not None


def split_mpeg_streams(data: Buffer) -> list[bytes]:
    """Return the MPEG audio streams in `data`, each with its true length and without tags.

    A stream starts at each Xing header and each change of format. [] means not MPEG audio.
    """
    streams: list[list[bytes]] = []
    stream_format, end = None, 0
    for offset, header in _iterate_frames(data):
        end = offset + header.size
        frame = data[offset:end]
        if header.stream_format != stream_format or _get_xing_header(frame):
            streams.append([])
        stream_format = header.stream_format
        streams[-1].append(frame)
    if end > len(data):
        streams[-1].pop()
        # Editors cut whole frames without updating the count, so only a partial frame is an error.
        xing = _get_xing_header(streams[-1][0]) if streams[-1] else b""
        if xing and xing[7] & 1 and int.from_bytes(xing[8:12]) > len(streams[-1]):
            raise TruncatedStreamError
    return [stream for frames in streams if frames and (stream := _join_frames(frames))]


def _iterate_frames(data: Buffer) -> Iterator[tuple[int, _FrameHeader]]:
    """Yield each frame's offset and header. The last frame may extend beyond `data`."""
    offset, stream_format = 0, None
    while match := _MPEG_SYNC.search(data, offset):
        if match.start() > offset:
            stream_format = None
        offset = match.start()
        header = _parse_frame_header(data[offset : offset + 4])
        if tag := _ID3_TAG.match(data, offset):
            offset = tag.end() + sum(byte << 7 * i for i, byte in enumerate(reversed(tag[1])))
        elif header and (header.stream_format == stream_format or _is_synchronized(data, offset)):
            yield offset, header
            offset, stream_format = offset + header.size, header.stream_format
        else:
            offset, stream_format = offset + 1, None


def _is_synchronized(data: Buffer, offset: int) -> bool:
    formats = set()
    for _ in range(_SYNC_FRAMES):
        if not (header := _parse_frame_header(data[offset : offset + 4])):
            return False
        formats.add(header.stream_format)
        offset += header.size
    return len(formats) == 1


def _parse_frame_header(header: bytes) -> _FrameHeader | None:
    if len(header) < 4 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    return _decode_header_fields(header[1] & 0x1E, header[2], header[3] >= 0xC0)


@cache
def _decode_header_fields(second_byte: int, third_byte: int, is_mono: bool) -> _FrameHeader | None:
    version, layer, rate_index = second_byte >> 3, 4 - (second_byte >> 1 & 3), third_byte >> 2 & 3
    is_mpeg1 = version == 3
    mpeg1_rates = _MPEG1_LAYER3_RATES if layer == 3 else _MPEG1_LAYER2_RATES
    bit_rate = 1000 * (mpeg1_rates if is_mpeg1 else _MPEG2_RATES)[third_byte >> 4]
    if version == 1 or layer not in (2, 3) or rate_index == 3 or not bit_rate:
        return None
    sample_rate = (44100, 48000, 32000)[rate_index] >> (2, 0, 1, 0)[version]
    sample_count = 1152 if is_mpeg1 or layer == 2 else 576
    size = sample_count // 8 * bit_rate // sample_rate + (third_byte >> 1 & 1)
    side_info_bytes = (32, 17, 9)[is_mono + (not is_mpeg1)]
    xing_offset = 4 + side_info_bytes if layer == 3 else 0
    return _FrameHeader(size, xing_offset, (version, layer, rate_index, is_mono))


def _get_xing_header(frame: bytes) -> bytes:
    """Return `frame` from its Xing header on, or b"" if it is an audio frame."""
    header = _parse_frame_header(frame[:4])
    xing = frame[header.xing_offset :] if header else b""
    return xing if len(xing) >= 12 and xing.startswith((b"Xing", b"Info")) else b""


def _join_frames(frames: list[bytes]) -> bytes:
    """Return `frames` after a new Xing frame that counts them, or b"" if none holds audio."""
    lame_tag = b""
    if xing := _get_xing_header(frames[0]):
        start = 8 + sum(size for bit, size in enumerate(_XING_FIELD_BYTES) if xing[7] >> bit & 1)
        lame_tag, frames = xing[start : start + _LAME_TAG_BYTES], frames[1:]
    if not frames:
        return b""
    # The first frame's format, with no CRC, the highest bit rate and no padding.
    first = bytes([0xFF, frames[0][1] | 1, 0xE0 | frames[0][2] & 0x0C, frames[0][3]])
    header = _parse_frame_header(first)
    if not header or not header.xing_offset:
        return b"".join(frames)
    fields = struct.pack(">4sII", b"Xing", 1, len(frames)) + lame_tag
    xing_frame = (first.ljust(header.xing_offset, b"\0") + fields).ljust(header.size, b"\0")
    return b"".join([xing_frame, *frames])
