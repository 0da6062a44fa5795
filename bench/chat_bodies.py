"""Chat requests of a given size that cost as much to read as real ones: many messages, escapes, non-ASCII text."""

import json
import random
from pathlib import Path

MARKER = "@" * 20  # bench/load/client.cpp overwrites it in each request
SHARED_SHARE = 0.75
MESSAGE_CHARACTERS = range(200, 4000)

_WORDS = (
    "the of and to in is that for it with as on be this are from or by not when each request returns value should "
    "function error because before after customer order report table query missing default change review document"
)
_FOREIGN_WORDS = ["Größe", "déjà", "—", "“quoted”", "日本語", "запрос", "🙂"]
_CODE_LINES = ['\tif row["{}"] is None:', '    print("{}\\n", end="")', '  {{"name": "{}", "id": 4812}},']


def write_bodies(folder: Path, count: int, size_bytes: int, *, stream: bool) -> list[Path]:
    """Writes `count` unrelated bodies. One in four spells non-ASCII text as \\u escapes, as some clients do."""
    paths = []
    for number in range(count):
        path = folder / f"{size_bytes}-{stream}-{number}.json"
        path.write_bytes(_body(random.Random(path.name), size_bytes, stream=stream, ascii_only=number % 4 == 3))
        paths.append(path)
    return paths


def _body(rng: random.Random, size_bytes: int, *, stream: bool, ascii_only: bool) -> bytes:
    messages = [{"role": "system", "content": ""}]
    body = {"messages": messages, "model": "bench", "max_tokens": 512, "temperature": 0.7, "stream": stream}

    def encode(value: object) -> bytes:
        return json.dumps(value, ensure_ascii=ascii_only, separators=(",", ":")).encode()

    def fill_to(limit_bytes: float) -> None:
        size = len(encode(body))
        length = rng.choice(MESSAGE_CHARACTERS)
        while size + len(encode({"role": "assistant", "content": (line := _line(rng))})) < limit_bytes:
            if len(messages[-1]["content"]) < length:
                messages[-1]["content"] += line
                size += len(encode(line)) - len('""')
            else:
                messages.append({"role": "user" if len(messages) % 2 else "assistant", "content": line})
                size += len(encode(messages[-1])) + len(",")
                length = rng.choice(MESSAGE_CHARACTERS)

    fill_to(SHARED_SHARE * size_bytes)
    messages.append({"role": "user", "content": MARKER})
    fill_to(size_bytes)
    messages[-1]["content"] += "." * (size_bytes - len(encode(body)))
    return encode(body)


def _line(rng: random.Random) -> str:
    words = rng.choices(_WORDS.split(), k=rng.randint(6, 24))
    if rng.random() < 0.25:
        return rng.choice(_CODE_LINES).format("_".join(words[:3])) + "\n"
    if rng.random() < 0.2:
        words.insert(rng.randrange(len(words)), rng.choice(_FOREIGN_WORDS))
    return " ".join(words).capitalize() + ".\n"
