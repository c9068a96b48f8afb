"""The command that would do what a screen does."""

import shlex
from typing import Any


def command(name: str, *arguments: Any, **keywords: Any) -> str:
    words = ["crowdfield", name]
    for keyword, value in keywords.items():
        flag = keyword.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{flag}", "none" if each is None else str(each)]
    texts = list(map(str, arguments))
    guarded = any(text.startswith("-") for text in texts)
    return shlex.join([*words, "--", *texts] if guarded else [*words[:2], *texts, *words[2:]])
