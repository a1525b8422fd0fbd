"""The encoding of standard output and standard error."""

import io
import sys


def configure_standard_streams() -> None:
    """Write UTF-8 to files and pipes, where Windows would use a legacy code page. A terminal keeps its encoding."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
