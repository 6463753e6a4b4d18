"""Rows from people's files and pipes. Libraries decode and parse; this decides what they cannot."""
