import errno
import os
import sys
import tempfile

import pytest

from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.formats.files import (
    atomic_write,
    enumerate_lines,
    get_cache_directory,
    read_text,
    track_text_inputs,
)


def test_read_text_strips_bom_and_normalizes_newlines(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfone\r\n\r\n two \rthree")
    lines = enumerate_lines(read_text(tmp_path / "a"))
    assert list(lines) == [(1, "one"), (3, "two"), (4, "three")]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("cp1252", "a:2: .*UTF-8"), ("utf-16", "a:1: .*UTF-8"), ("utf-16-le", "UTF-8")],
)
def test_read_text_rejects_other_encodings(tmp_path, encoding, message):
    (tmp_path / "a").write_bytes("tea\ncafé\n".encode(encoding))
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "a")


def test_read_text_names_missing_file(tmp_path):
    with pytest.raises(InputError, match="absent: cannot read it"):
        read_text(tmp_path / "absent")


def test_atomic_write_creates_directories_and_follows_symlinks(tmp_path):
    target = tmp_path / "new" / "out.txt"
    (tmp_path / "link").symlink_to(target)
    with atomic_write(tmp_path / "link") as temporary:
        temporary.write_text("whole")
        assert not target.exists()
    assert (tmp_path / "link").is_symlink()
    assert [file.read_text() for file in target.parent.iterdir()] == ["whole"]


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_atomic_write_preserves_existing_file_on_failure(tmp_path, failure, expected_error):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(expected_error), atomic_write(tmp_path / "out") as temporary:
        temporary.write_text("half")
        raise failure
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_atomic_write_rejects_directory(tmp_path):
    with pytest.raises(InputError, match="is a directory"), atomic_write(tmp_path):
        pass


def test_cache_directory_follows_dmhmm_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DMHMM_CACHE", str(tmp_path / "cache"))
    assert get_cache_directory() == tmp_path / "cache"
    assert (tmp_path / "cache").is_dir()


@pytest.mark.skipif(sys.platform != "linux", reason="checks the XDG locations")
@pytest.mark.parametrize("xdg", [None, "xdg"])
def test_cache_directory_defaults_to_user_cache(tmp_path, monkeypatch, xdg):
    monkeypatch.delenv("DMHMM_CACHE", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / xdg) if xdg else "")
    assert get_cache_directory() == tmp_path / (xdg or ".cache") / "dmhmm"


def test_cache_directory_reports_creation_failure(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DMHMM_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(InputError, match="set DMHMM_CACHE"):
        get_cache_directory()


def break_home_directory(tmp_path, monkeypatch):
    """Make the user cache impossible to create, even for root; return the temporary directory."""
    (tmp_path / "file").touch()
    monkeypatch.delenv("DMHMM_CACHE", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"dmhmm-{os.getuid()}"


@pytest.mark.skipif(sys.platform == "win32", reason="checks POSIX permissions")
def test_cache_directory_falls_back_to_private_temporary_directory(tmp_path, monkeypatch):
    expected = break_home_directory(tmp_path, monkeypatch)
    assert get_cache_directory() == expected
    assert expected.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform == "win32", reason="checks POSIX permissions")
@pytest.mark.parametrize("is_symlink", [False, True])
def test_cache_directory_rejects_shared_temporary_directory(tmp_path, monkeypatch, is_symlink):
    directory = break_home_directory(tmp_path, monkeypatch)
    if is_symlink:
        directory.symlink_to(tmp_path)
    else:
        directory.mkdir()
        directory.chmod(0o777)
    with pytest.raises(InputError, match="set DMHMM_CACHE"):
        get_cache_directory()


def test_track_text_inputs_collects_paths_within_block(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    with track_text_inputs() as paths:
        read_text(tmp_path / "a")
    read_text(tmp_path / "b")
    assert paths == {tmp_path / "a"}


def test_combine_errors_truncates_long_lists():
    lines = str(combine_errors("bad:", [str(n) for n in range(150)])).splitlines()
    assert (len(lines), lines[-1]) == (102, "  and 50 more")
