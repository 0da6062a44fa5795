"""The real-engine benchmark's requests: a few users, each with one long document and many questions about it."""

import random
from dataclasses import dataclass

# Each is one token for SmolLM2, so words and tokens can be compared.
WORDS = """
    time year people way day man thing woman life child world school state family student group country problem hand
    part place case week company system program question work number night point home water room mother area money story
    fact month lot right study book eye job word business issue side kind head house service friend father power hour
    game line end member law car city name team minute idea body back parent face level office door health person art
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Request:
    user: int
    document: str
    question: str


@dataclass(frozen=True)
class Workload:
    seed: int
    users: int
    clients: int
    requests: int
    document_words: int
    question_words: int
    output_tokens: int = 4

    def generate(self) -> list[Request]:
        chance = random.Random(self.seed)

        def text(words: int) -> str:
            return " ".join(chance.choices(WORDS, k=words))

        documents = [text(self.document_words) for _ in range(self.users)]
        askers = chance.choices(range(self.users), k=self.requests)
        return [Request(user, documents[user], text(self.question_words)) for user in askers]
