"""Cline, whose transcripts a scan reads. It has no live guard."""
