"""The `faults` launch argument, which holds the values of several --fault options."""

import re
import shlex
from collections.abc import Iterable

from ...errors import InputError

# Commas and spaces part words, except in quotes or in a list's brackets.
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|[^\s,])+""")
_SETTING = re.compile(r"\w+=")


def split_faults(texts: Iterable[str]) -> list[list[str]]:
    """Return each fault's words: `NAME[:SEVERITY][@TOPIC]`, and then the KEY=VALUE words that follow it."""
    faults: list[list[str]] = []
    for word in (word for text in texts for word in _WORD.findall(text)):
        if not _SETTING.match(word):
            faults.append([word])
        elif faults:
            faults[-1].append(re.sub(r"""^(\w+=)(["'])(.*)\2$""", r"\1\3", word))
        else:
            raise InputError(f"'{word}' must follow the fault that it is for, as in faults:=fog,duration=10s")
    return faults


def fault_option(words: Iterable[str]) -> str:
    return f"--fault={shlex.join(words)}"


def named_topic(words: list[str]) -> str | None:
    """Return a fault's topic, unless it has none or a glob."""
    stated = (value for key, _, value in (each.partition("=") for each in words[1:]) if key.lower() == "topic")
    topic = next(stated, words[0].partition("@")[2])
    return topic if topic and not set("*?[") & set(topic) else None
