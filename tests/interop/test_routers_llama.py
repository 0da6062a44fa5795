"""A router that matches with a real embeddings model."""

import json

from harness.chat import chat_body
from harness.client import call
from harness.llama_embeddings import embedder
from harness.processes import emulator, gateway, wait_until

TASKS = {"billing": "payments, invoices and refunds", "health": "symptoms, illnesses and medicines"}


def test_meaning_is_matched_without_a_shared_word():
    tasks = [{"name": name, "description": text, "models": ["emulated"]} for name, text in TASKS.items()]
    router = {"name": "r", "tasks": tasks, "fallback_models": ["emulated"], "embeddings_model": "minilm"}
    with (
        emulator(1, "--speed", 1000) as chat,
        embedder("minilm") as engine,
        gateway([*chat.urls, engine.url], config=json.dumps({"routers": [router]})) as running,
    ):

        def task_of(text):
            return call(running.port, chat_body(text, model="router:r", max_tokens=1)).header("x-warmroute-task")

        assert wait_until(lambda: task_of("I was charged twice and want my money back"), "a match") == "billing"
        assert wait_until(lambda: task_of("I have a fever and a sore throat"), "a match") == "health"
