"""A program on a pseudo-terminal, and the screen that it draws."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pyte

ENTER, ESC, TAB, UP, DOWN, RIGHT, LEFT = "\r", "\x1b", "\t", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
KORVID = [sys.executable, "-m", "korvid"]
# Makes the terminal the program's controlling one, as a shell would.
_ADOPT = "import os, sys; del os.environ['PYTHONCOERCECLOCALE']; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


def ctrl(letter):
    return chr(ord(letter.upper()) & 0x1F)


class Terminal:
    def __init__(self, argv, size=(100, 30), env=None):
        self.screen = pyte.Screen(size[0] or 80, size[1] or 24)
        self.output = bytearray()
        self._stream = pyte.ByteStream(self.screen)
        self.master, self.device = os.openpty()
        termios.tcsetwinsize(self.device, size[::-1])
        self.initial_modes = termios.tcgetattr(self.device)
        environment = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {})
        environment["PYTHONCOERCECLOCALE"] = "0"  # or the go-between would change the program's locale
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", _ADOPT, *map(str, argv)],
            stdin=self.device,
            env={name: str(value) for name, value in environment.items() if value is not None},
        )

    @property
    def lines(self):
        return [line.rstrip() for line in self.screen.display]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def cursor_row(self):
        """The line that has the cursor's bar."""
        rows = [y for y in range(2, self.screen.lines) if self.screen.buffer[y][0].reverse]
        return self.lines[rows[0]] if rows else ""

    def cell(self, text):
        """The first cell of where a text shows, for its colours."""
        y = next(y for y, line in enumerate(self.lines) if text in line)
        return self.screen.buffer[y][self.lines[y].index(text)]

    def type(self, *keys):
        for key in keys:
            os.write(self.master, key.encode())
            if key == ESC:
                self.pump(0.15)  # or it would start a sequence with the next key

    def pump(self, seconds):
        """Take in what is drawn for this long."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                data = os.read(self.master, 1 << 16)
                self.output += data
                self._stream.feed(data)

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"timed out (exit code {self.process.poll()}) on:\n{self.text}"
            self.pump(0.05)
        return result

    def see(self, *wanted, seconds=60):
        """Wait until all of these texts, or compiled patterns, show at once."""
        patterns = [re.compile(re.escape(each)) if isinstance(each, str) else each for each in wanted]
        self.until(lambda: all(pattern.search(self.text) for pattern in patterns), seconds)

    def see_no(self, text, seconds=60):
        self.until(lambda: text not in self.text, seconds)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        termios.tcsetwinsize(self.device, (lines, columns))

    def wait_exit(self, seconds=30):
        self.until(lambda: self.process.poll() is not None, seconds)
        self.pump(0.1)
        return self.process.returncode

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        for descriptor in (self.master, self.device):
            with contextlib.suppress(OSError):
                os.close(descriptor)
