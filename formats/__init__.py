"""Readers and writers for blobs, audio, corpora, lexicons, language models and transcripts."""
