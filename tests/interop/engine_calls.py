"""One request for each API that real engines serve, and texts that no other test has sent them."""

import random

from harness.chat import chat_body, message
from harness.client import CHAT, COMPLETIONS
from harness.engines import MODEL

RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
APIS = (CHAT, COMPLETIONS, RESPONSES, MESSAGES)

# Each is one token for SmolLM2.
_WORDS = "time year people way day man thing woman life child world school state family student group country".split()  # noqa: SIM905


def new_text(tokens):
    return " ".join(random.SystemRandom().choices(_WORDS, k=tokens))


def body_for(path, system, question="Why?", *, model=MODEL, tokens=1, **fields):
    asked = [message("user", question)]
    if path == "/generate":
        return {
            "text": f"{system} {question}",
            "sampling_params": {"max_new_tokens": tokens, "temperature": 0},
        } | fields
    bodies = {
        CHAT: chat_body(message("system", system), *asked, max_tokens=tokens),
        COMPLETIONS: {"prompt": f"{system} {question}", "max_tokens": tokens},
        RESPONSES: {"instructions": system, "input": asked, "max_output_tokens": tokens},
        MESSAGES: {"system": system, "messages": asked, "max_tokens": tokens},
    }
    return bodies[path] | {"model": model, "temperature": 0} | fields
