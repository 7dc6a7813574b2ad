"""The last resort: a report of a bug, with no credentials in it."""

import os
import platform
import time
import traceback
from importlib.metadata import version

from korvid.errors import explain
from korvid.files import state_dir, write_private
from korvid.text.redact import redact

REPORT_VERSION = 1


def save_crash_report(error: BaseException) -> str:
    """Returns what to tell the user. The report has the stack, but no variables, arguments or environment."""
    trace = redact("".join(traceback.format_exception(error)))
    about = f"korvid {version('korvid')}, Python {platform.python_version()}, {platform.platform()}"
    path = state_dir() / "crashes" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.txt"
    try:
        write_private(
            path, f"korvid crash report, format {REPORT_VERSION}\n{about}\n\n{trace}".encode(errors="replace")
        )
    except OSError as problem:
        return f"{trace}\nthe report could not be saved: {problem.strerror}"
    return f"{redact(explain(error))}\na report is in {path}"
