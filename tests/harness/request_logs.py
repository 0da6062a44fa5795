"""Seeded logs of request bodies: clean ones, and ones with a planted fault beside the same traffic without it."""

import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache

from harness.chat import Json, chat_body, message

Log = Iterator[Json]

_WORDS = (  # noqa: SIM905
    "the of and to in is that it for on with as by this from or an be are at not you your we can will may should order "
    "account refund policy answer team service invoice delivery within days before after return product support "
    "report number please check payment address request change contact plan price month update help question"
).split()
_NAMES = ["Ada", "Bruno", "Chen", "Dara", "Émile", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kofi", "Lena", "Mei"]


def prose(seed: object, sentences: int) -> str:
    """About 70 characters a sentence, from so few words that unrelated texts share short runs."""
    rng = random.Random(str(seed))
    return " ".join(" ".join(rng.choices(_WORDS, k=rng.randint(6, 18))).capitalize() + "." for _ in range(sentences))


RULES = prose("rules", 30)


@cache
def document(number: int) -> str:
    return prose(("document", number), 8)


def tool(number: int) -> Json:
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    function = {"name": f"tool_{number}", "description": prose(("tool", number), 3), "parameters": parameters}
    return {"type": "function", "function": function}


def moment(number: int) -> datetime:
    return datetime(2026, 3, 1, 9, 58, tzinfo=UTC) + timedelta(seconds=37 * number)


def request_id(number: int) -> str:
    return str(uuid.UUID(int=random.Random(number).getrandbits(128), version=4))


def user_name(number: int) -> str:
    return f"{_NAMES[number % 13]} {random.Random(number).choice(_WORDS).capitalize()}son"


def question(number: object) -> str:
    return prose(("question", number), 2)


def templated(line: Callable[[int], str], count: int, fixed: bool = False) -> Log:
    for number in range(count):
        parts = [RULES, line(number)] if fixed else [line(number), RULES]
        yield chat_body(message("system", "\n".join(parts)), question(number))


def with_tools(count: int, fixed: bool = False) -> Log:
    for number in range(count):
        order = range(8) if fixed else random.Random(number).sample(range(8), 8)
        yield chat_body(message("system", RULES), question(number), tools=[tool(each) for each in order])


def retrieval(chosen: Callable[[random.Random], list[int]], count: int, fixed: bool = False) -> Log:
    for number in range(count):
        picks = chosen(random.Random(number))
        texts = [f"Document {rank}: {document(each)}" for rank, each in enumerate(sorted(picks) if fixed else picks, 1)]
        yield chat_body(message("system", RULES), "\n\n".join([*texts, f"Question: {question(number)}"]))


def topic_in_any_order(rng: random.Random) -> list[int]:
    first = 6 * rng.randrange(4)
    return rng.sample(range(first, first + 6), 6)


def any_documents(rng: random.Random) -> list[int]:
    return rng.sample(range(12), 4)


def chats(
    count: int, turns: int = 8, window: int = 1000, seed: object = 0, reply: Callable[[object], str] | None = None
) -> Log:
    """Conversations that take turns. Each request has at most `window` earlier exchanges."""
    histories: list[list[Json]] = [[] for _ in range(count)]
    for turn in range(turns):
        for number, history in enumerate(histories):
            key = (seed, number, turn)
            history.append(message("user", question(key)))
            yield chat_body(message("system", RULES), *history[-2 * window - 1 :])
            history.append(message("assistant", reply(key) if reply else prose(key, 8)))
