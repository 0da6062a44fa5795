"""An engine whose cache, block hashes, events and sockets are vLLM's own. It has no model, and a token is 4 bytes."""

import json
import threading
import time
from types import SimpleNamespace
from typing import Any

from harness.mock_engine import Exchange, MockEngine
from harness.ports import HOST, free_ports, is_listening
from harness.processes import wait_until
from harness.vllm_install import vllm_module

MODEL = "pool"


def tokens_of(body: dict[str, Any]) -> list[int]:
    prompt = body.get("prompt")
    if isinstance(prompt, list):
        return prompt
    text = prompt or "".join(f"<{turn['role']}>{turn['content']}\n" for turn in body["messages"]) + "<assistant>"
    data = text.encode()
    return [int.from_bytes(data[at : at + 4]) % 150_001 for at in range(0, len(data), 4)]


class VllmCache:
    def __init__(self, blocks: int = 256, block_tokens: int = 16) -> None:
        self.blocks, self.block_tokens = blocks, block_tokens
        self.events = 0  # published, by every process
        self._ports = free_ports(2)
        self._lock = threading.Lock()
        self._start()
        self.server = MockEngine(self._answer, [MODEL])
        self.server.metrics = (
            f'vllm:cache_config_info{{block_size="{block_tokens}",engine="0",num_gpu_blocks="{blocks}"}} 1\n'.encode()
        )
        events, replay = (f"tcp://{HOST}:{port}" for port in self._ports)
        self.backend = {"url": self.server.url, "kv_events": events, "kv_events_replay": replay}

    def close(self) -> None:
        self.server.stop()
        self._publisher.shutdown()

    def restart(self) -> None:
        """Only the feed can tell of it: the HTTP port stays up."""
        with self._lock:
            self._publisher.shutdown()
            wait_until(lambda: not any(map(is_listening, self._ports)), "the feed's ports to close")
            self._start()

    def reset_prefix_cache(self) -> None:
        with self._lock:
            self._pool.reset_prefix_cache()
            self._publish()

    def prefill(self, tokens: list[int], salt: str | None = None) -> int:
        """Takes a prompt through the pool as vLLM's scheduler would, and returns its cached tokens."""
        request = self._request(tokens, salt)
        with self._lock:
            blocks = []
            for block_hash in request.block_hashes[: (len(tokens) - 1) // self.block_tokens]:
                if not (found := self._pool.get_cached_block(block_hash, [0])):
                    break
                blocks += found
            hits = len(blocks)
            self._pool.touch(blocks)
            blocks += self._pool.get_new_blocks(-(-len(tokens) // self.block_tokens) - hits)
            self._pool.cache_full_blocks(request, blocks, hits, len(request.block_hashes), self.block_tokens, 0)
            self._pool.free_blocks(reversed(blocks))
            self._publish()
        return hits * self.block_tokens

    def _start(self) -> None:
        self._hash = vllm_module("utils.hashing").sha256
        vllm_module("v1.core.kv_cache_utils").init_none_hash(self._hash)
        self._pool = vllm_module("v1.core.block_pool").BlockPool(
            self.blocks, enable_caching=True, hash_block_size=self.block_tokens, enable_kv_cache_events=True
        )

        # vLLM binds only an endpoint with a wildcard, which would open the port to other machines.
        base = vllm_module("distributed.kv_events").ZmqEventPublisher
        on_loopback = type("OnLoopback", (base,), {"_is_bind_endpoint": staticmethod(lambda _: True)})
        self._publisher = on_loopback(0, *(f"tcp://{HOST}:{port}" for port in self._ports))

    def _request(self, tokens: list[int], salt: str | None) -> Any:
        buffer = vllm_module("v1.token_buffer").TokenBuffer(tokens)
        request = SimpleNamespace(all_token_ids=tokens, _all_token_ids=buffer, num_tokens=len(tokens), cache_salt=salt)
        vars(request).update(block_hashes=[], mm_features=[], lora_request=None, prompt_embeds=None, session_id=None)
        hasher = vllm_module("v1.core.kv_cache_utils").get_request_block_hasher(self.block_tokens, self._hash)
        request.block_hashes = hasher(request)
        return request

    def _publish(self) -> None:
        if events := self._pool.take_events():
            self.events += len(events)
            self._publisher.publish(vllm_module("distributed.kv_events").KVEventBatch(time.time(), events))

    def _answer(self, exchange: Exchange) -> None:
        if exchange.request.target not in ("/tokenize", "/v1/completions", "/v1/chat/completions"):
            exchange.reply(b"", 404)
            return
        body = json.loads(exchange.request.body)
        tokens = tokens_of(body)
        if exchange.request.target == "/tokenize":
            exchange.reply({"tokens": tokens, "count": len(tokens), "max_model_len": 4096})
            return
        details = {"cached_tokens": self.prefill(tokens, body.get("cache_salt"))}
        usage = {"prompt_tokens": len(tokens), "completion_tokens": 1, "prompt_tokens_details": details}
        exchange.reply({"choices": [{"message": {"role": "assistant", "content": "ok"}}], "usage": usage})
