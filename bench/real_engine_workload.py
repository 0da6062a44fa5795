"""The real-engine benchmark's requests: a few users, who each ask about one long document or hold a chat."""

import random
from dataclasses import dataclass

from harness.chat import Json, message

# Each is one token for SmolLM2, so words and tokens can be compared.
WORDS = """
    time year people way day man thing woman life child world school state family student group country problem hand
    part place case week company system program question work number night point home water room mother area money story
    fact month lot right study book eye job word business issue side kind head house service friend father power hour
    game line end member law car city name team minute idea body back parent face level office door health person art
""".split()  # noqa: SIM905

KINDS = ("prefixes", "chats")
CHAT_TURNS = 12
# In place of the model's own reply, so that every router gets the same prompts.
SCRIPTED_REPLY = "I see."


@dataclass(frozen=True)
class Request:
    user: int
    messages: list[Json]


@dataclass(frozen=True)
class Workload:
    kind: str
    seed: int
    users: int
    clients: int
    requests: int
    document_words: int
    question_words: int
    output_tokens: int = 4

    def generate(self) -> list[Request]:
        chance = random.Random(self.seed)
        return self._chats(chance) if self.kind == "chats" else self._questions_on_documents(chance)

    def _questions_on_documents(self, chance: random.Random) -> list[Request]:
        documents = [message("system", text(chance, self.document_words)) for _ in range(self.users)]
        askers = chance.choices(range(self.users), k=self.requests)
        return [Request(user, [documents[user], self._question(chance)]) for user in askers]

    def _chats(self, chance: random.Random) -> list[Request]:
        """All share a system prompt as long as two questions. After CHAT_TURNS a user starts a new chat."""
        system = message("system", text(chance, 2 * self.question_words))
        speakers = [number % self.users for number in range(self.requests)]
        chance.shuffle(speakers)
        histories: dict[int, list[Json]] = {}
        requests = []
        for user in speakers:
            turns = [*histories.pop(user, []), self._question(chance)]
            requests.append(Request(user, [system, *turns]))
            if len(turns) + 1 < 2 * CHAT_TURNS:
                histories[user] = [*turns, message("assistant", SCRIPTED_REPLY)]
        return requests

    def _question(self, chance: random.Random) -> Json:
        return message("user", text(chance, self.question_words))


def text(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words))
