"""In router mode llama.cpp lists every model in its folder, and loads one when it is asked for it."""

import json

import pytest

from harness.chat import chat_body
from harness.client import call
from harness.llama import Llama
from harness.llama_install import server_binary
from harness.ports import HOST, free_port
from harness.processes import gateway, http_get, process, wait_until

MODELS = ("alpha", "beta")


@pytest.fixture
def start_router(stack, model, tmp_path):
    for name in MODELS:
        (tmp_path / f"{name}.gguf").symlink_to(model)

    def start():
        port = free_port()
        flags = ["--host", HOST, "--port", port, "--models-dir", tmp_path, "--threads", 1, "--ctx-size", 1024]
        router = Llama(stack.enter_context(process([server_binary(), *flags])), port)
        router.process.wait_for(router.is_healthy, "the router listened")
        return router

    return start


def loaded(router):
    models = json.loads(http_get(router.port, "/v1/models")[1])["data"]
    return {model["id"] for model in models if model["status"]["value"] != "unloaded"}


def test_each_model_is_asked_where_it_is_loaded(stack, start_router):
    routers = [start_router() for _ in MODELS]
    for router, name in zip(routers, reversed(MODELS), strict=True):
        assert call(router.port, chat_body(model=name, max_tokens=1)).status == 200
    front = stack.enter_context(gateway([router.url for router in routers])).wait_until_all_usable()

    for number in range(8):
        body = chat_body(f"{number} is a new question", model=MODELS[number // 4], max_tokens=1)
        assert call(front.port, body).status == 200

    assert [loaded(router) for router in routers] == [{"beta"}, {"alpha"}]
    assert wait_until(lambda: front.status()["pools"][0]["measured"]["checked_tokens"], "the replies' counts")
    assert front.status()["warnings"] == []
