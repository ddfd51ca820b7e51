"""What only the user can supply. Nothing prompts without a terminal."""

import getpass
import os
import sys

from harness.core.errors import InputError

PASSWORD_VARIABLE = "VTA_HARNESS_PASSWORD"
_CLEAR_LINE = "\r\x1b[K"


class Password:
    """One account's password: asked for at most once, and only when something needs it."""

    def __init__(self, given: str | None = None, *, from_environment: bool = True) -> None:
        if given is None and from_environment:
            # A secret that was saved to a file often ends in a newline.
            given = os.environ.get(PASSWORD_VARIABLE, "").rstrip("\r\n") or None
        if given is not None and "\n" in given:
            raise InputError("the password has several lines", f"check {PASSWORD_VARIABLE}")
        self._text = given
        self.accepted = False
        """Whether the board has taken it, at login or for sudo."""

    def get(self, account: str) -> str | None:
        if self._text is None:
            self._text = ask_secret(f"password of {account}: ")
        return self._text

    def is_known_to_be(self, text: str) -> bool:
        return self.accepted and self._text == text


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def ask_secret(prompt: str) -> str | None:
    try:
        return getpass.getpass(_CLEAR_LINE + prompt) if has_terminal() else None
    except EOFError:
        return None


def agrees(question: str) -> bool:
    if not has_terminal():
        return False
    print(f"{_CLEAR_LINE}{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
