"""The user's own shell: cmd or PowerShell on Windows. A board's is POSIX, and takes `shlex`."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w./\\:+-][\w./\\:+@-]*")


def command_line(words: Iterable[object]) -> str:
    """A command to print, which the user can paste."""
    if sys.platform == "win32":
        return " ".join(_quote_for_cmd(str(word)) for word in words)
    return shlex.join(map(str, words))


def split_words(line: str) -> list[str]:
    """On Windows, a backslash belongs to a path and escapes nothing. Raises ValueError."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def _quote_for_cmd(word: str) -> str:
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if word.count("%") < 2:
        return _in_quotes(word)
    # cmd expands %NAME% even between quotes, so a percent sign is escaped outside them.
    return "^%".join(map(_in_quotes, word.split("%")))


def _in_quotes(text: str) -> str:
    """Backslashes before a quote are doubled. So is a quote, since cmd does not know \\"."""
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""') + '"'
