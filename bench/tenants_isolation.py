"""The tenants benchmark's case for separate caches: the real gateway before emulated replicas."""

import json
import random

from harness.chat import chat_body, message, words
from harness.client import call
from harness.processes import emulator, gateway
from report import Report, Row, progress

PROMPT_TOKENS = 1000
GROUPS = {"alone-1": None, "alone-2": None, "team-1": "team", "team-2": "team"}


def cached_and_prompt_tokens(port: int, tenant: str, text: str, salt: str | None) -> tuple[int, int]:
    body = chat_body(message("system", text), "Hello", model="emulated", max_tokens=1)
    if salt:
        body["cache_salt"] = salt
    reply = call(port, body, headers=[("Authorization", f"Bearer key-of-{tenant}")])
    usage = reply.json()["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"]


def isolation(quick: bool, seed: int, report: Report) -> None:
    """One tenant sends a new prompt, and a second sends the same. One replica, so routing separates nothing."""
    progress("isolation")
    env = {f"KEY_{number}": f"key-of-{name}" for number, name in enumerate(GROUPS)}
    tenants = [
        {"name": name, "api_key_env": variable} | ({"cache_group": group} if group else {})
        for variable, (name, group) in zip(env, GROUPS.items(), strict=True)
    ]
    pairs = {
        "the same tenant": ("alone-1", "alone-1"),
        "its group": ("team-1", "team-2"),
        "another tenant": ("alone-1", "alone-2"),
        "a tenant outside the group": ("team-1", "alone-1"),
    }
    chance, count = random.Random(seed), 10 if quick else 100
    rows: list[Row] = []
    cached, percent = {}, {}
    with (
        emulator(1, "--speed", 1000) as engines,
        gateway(engines.urls, config=json.dumps({"tenants": tenants}), env=env) as front,
    ):
        for name, (first, second) in pairs.items():
            counts = []
            for number in range(count):
                text, salt = words(chance.random(), PROMPT_TOKENS), "agreed" if number % 2 else None
                cached_and_prompt_tokens(front.port, first, text, salt)
                counts.append(cached_and_prompt_tokens(front.port, second, text, salt))
            cached[name], prompt = map(sum, zip(*counts, strict=True))
            percent[name] = 100 * cached[name] / prompt
            rows.append(
                {"repeated_by": name, "prompts": count, "cached_tokens": cached[name], "hit_percent": percent[name]}
            )
    report.add_table("isolation (emulated replica)", rows)
    leaked = cached["another tenant"] + cached["a tenant outside the group"]
    report.add_target("tokens cached from an isolated tenant's prompts", leaked, "at most", 0)
    report.add_target("cached of a prompt that the group has sent", percent["its group"], "at least", 90, "%")


CASES = {"isolation": isolation}
