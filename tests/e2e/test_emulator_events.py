"""The emulator's KV events and CPU tier, as a ZeroMQ subscriber sees them."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from operator import itemgetter

import msgpack
import openai
import pytest
import zmq

from harness.chat import message, words
from harness.ports import HOST, free_ports
from harness.processes import PATIENCE_S, binary, emulator, wait_until

PAGE = 16
FAST = ("--speed", 500)


class Replica:
    """A client of one replica, which learns about its cache only from events."""

    def __init__(self, url, context, events_port, replay_port):
        self.client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0)
        self.context, self.events_port = context, events_port
        self.replay = self.connect(zmq.DEALER, replay_port)
        self.batches = []
        self.prefixes = {"GPU": {}, "CPU": {}}  # by hash: (extra keys of the first page, every token up to its end)

    def connect(self, kind, port):
        socket = self.context.socket(kind)
        socket.rcvtimeo = int(PATIENCE_S * 1000)
        socket.connect(f"tcp://{HOST}:{port}")
        return socket

    def post(self, path, **body):
        return self.client.post(path, cast_to=object, body=body)

    def cached_tokens(self, prompt, **fields):
        usage = self.post("/v1/completions", prompt=prompt, max_tokens=1, **fields)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    def catch_up(self):
        self.replay.send_multipart([b"", len(self.batches).to_bytes(8, "big")])
        while (frames := self.replay.recv_multipart())[2] != b"\xff" * 8:
            assert frames[:3] == [b"", b"", len(self.batches).to_bytes(8, "big")]
            self.batches.append(frames[3])
            for event in msgpack.unpackb(frames[3])[1]:
                {"BlockStored": self.store, "BlockRemoved": self.remove, "AllBlocksCleared": self.clear}[event["type"]](
                    event
                )

    def store(self, event):
        hashes, parent, tokens, block_size, medium, extra_keys = itemgetter(
            "block_hashes", "parent_block_hash", "token_ids", "block_size", "medium", "extra_keys"
        )(event)
        held = self.prefixes[medium]
        assert (block_size, len(tokens), len(extra_keys)) == (PAGE, PAGE * len(hashes), len(hashes))
        scope, prefix = (tuple(extra_keys[0] or ()), ()) if parent is None else held[parent]
        for number, page in enumerate(hashes, 1):
            assert page not in held
            held[page] = (scope, (*prefix, *tokens[: PAGE * number]))

    def remove(self, event):
        for page in event["block_hashes"]:
            del self.prefixes[event["medium"]][page]

    def clear(self, _):
        self.prefixes = {"GPU": {}, "CPU": {}}

    def held_tokens(self, medium, tokens, scope=()):
        usable = tuple(tokens[:-1])
        held = self.prefixes[medium].values()
        return max((len(ids) for keys, ids in held if keys == scope and usable[: len(ids)] == ids), default=0)


@contextmanager
def publishing(count, *flags):
    events, replays = free_ports(count), free_ports(count)
    addresses = ("--kv-events", f"{HOST}:{events[0]}", "--kv-replay", f"{HOST}:{replays[0]}")
    context = zmq.Context()
    try:
        with emulator(count, *addresses, *flags) as fleet:
            yield [Replica(url, context, *ports) for url, *ports in zip(fleet.urls, events, replays, strict=True)]
    finally:
        context.destroy(linger=0)


@pytest.mark.parametrize("cpu_tokens", [0, 200, 1500])
def test_events_alone_give_every_replys_cached_tokens(cpu_tokens):
    rng = random.Random(1)
    chats = [[message("system", words(number % 3, 100))] for number in range(8)]
    tiers = set()
    with publishing(1, *FAST, "--cache-tokens", 808, "--cpu-cache-tokens", cpu_tokens) as [replica]:
        for _ in range(50):
            chat = rng.choice(chats)
            del chat[7:]
            chat.append(message("user", words(rng.random(), rng.randint(1, 70))))
            salt = rng.choice([(), (), (), ("tenant",)])
            tokens = replica.post("/tokenize", messages=chat)["tokens"]
            gpu, cpu = (replica.held_tokens(medium, tokens, salt) for medium in ("GPU", "CPU"))
            reply = replica.post(
                "/v1/chat/completions", messages=chat, max_tokens=rng.randint(1, 40), cache_salt="".join(salt) or None
            )
            assert reply["usage"]["prompt_tokens"] == len(tokens)
            assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == max(gpu, cpu)
            tiers.add("CPU" if cpu > gpu else "GPU" if gpu else "neither")
            chat.append(message("assistant", reply["choices"][0]["message"]["content"]))
            replica.catch_up()
            assert len(replica.prefixes["CPU"]) <= cpu_tokens // PAGE
        assert tiers == {"GPU", "neither"} | ({"CPU"} if cpu_tokens > 808 else set())


def test_events_stay_true_through_concurrent_and_abandoned_requests():
    prompts = [[*range(number % 4 * 1000, number % 4 * 1000 + 100), *[number] * 90] for number in range(24)]
    with publishing(1, "--speed", 50, "--cache-tokens", 1000, "--cpu-cache-tokens", 2000) as [replica]:

        def send(prompt):
            body = {"prompt": prompt, "max_tokens": 100, "stream": True}
            stream = replica.client.post(
                "/v1/completions", cast_to=object, body=body, stream=True, stream_cls=openai.Stream[object]
            )
            with closing(stream):
                return list(stream) if prompt[-1] % 2 else next(stream)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, prompts))
        replica.post("/v1/completions", prompt="runs after the rest", max_tokens=110)
        for prompt in reversed(prompts):
            replica.catch_up()
            expected = max(replica.held_tokens(medium, prompt) for medium in ("GPU", "CPU"))
            assert replica.cached_tokens(prompt) == expected


def test_each_replica_publishes_its_own_numbered_batches():
    with publishing(2, *FAST, "--model", "base", "--model", "tuned") as [first, second]:
        feed = second.connect(zmq.SUB, second.events_port)
        feed.subscribe(b"")
        # A subscription takes a moment to reach the publisher.
        wait_until(lambda: second.cached_tokens(words(time.time(), 20)) or feed.poll(10), "the first event")
        first.cached_tokens(list(range(500, 600)))
        second.cached_tokens(list(range(40)), model="tuned")
        second.catch_up()
        while (frames := feed.recv_multipart())[2] != second.batches[-1]:
            assert frames[2] == second.batches[int.from_bytes(frames[1], "big")]
        assert frames[:2] == [b"", (len(second.batches) - 1).to_bytes(8, "big")]
        stamp, [event], rank = msgpack.unpackb(frames[2])
        assert (stamp, len(event["block_hashes"]), rank) == (pytest.approx(time.time(), abs=600), 2, 0)
        fields = itemgetter("token_ids", "lora_id", "lora_name", "extra_keys")(event)
        assert fields == (list(range(32)), 1, "tuned", [["tuned"], ["tuned"]])
        first.replay.send_multipart([b"", b"not a number"])
        first.catch_up()
        assert len(first.batches) == 1


def test_a_reset_is_announced_only_with_the_next_step():
    with publishing(1, *FAST, "--cpu-cache-tokens", 1000) as [replica]:
        prompt = list(range(100))
        replica.cached_tokens(prompt)
        assert replica.post("/reset_prefix_cache") == {"success": True}
        replica.catch_up()
        assert replica.held_tokens("GPU", prompt) == 96
        replica.cached_tokens([0])
        replica.catch_up()
        assert replica.prefixes == {"GPU": {}, "CPU": {}}
        assert replica.cached_tokens(prompt) == 0


def test_text_and_its_token_ids_share_the_cache():
    with publishing(1, *FAST) as [replica]:
        text = words(1, 100)
        tokenized = replica.post("/tokenize", prompt=text)
        assert tokenized["count"] == 100
        assert replica.post("/v1/completions/render", prompt=text) == [{"token_ids": tokenized["tokens"]}]
        assert [replica.cached_tokens(prompt) for prompt in (text, tokenized["tokens"])] == [0, 96]
        chat = [message("user", text)]
        assert replica.post("/tokenize", messages=chat)["count"] == 102
        assert replica.post("/tokenize", messages=chat, add_generation_prompt=False)["count"] == 101
        with pytest.raises(openai.BadRequestError, match="prompt"):
            replica.post("/tokenize", text=text)


def test_wrong_addresses_are_explained():
    def failure(*flags):
        command = [binary(), "emulate", "--listen", f"{HOST}:0", "--replicas", "2", *flags]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
        assert ended.returncode in (1, 2)
        return ended.stderr

    assert "needs --kv-events" in failure("--kv-replay", f"{HOST}:0")
    assert "would pass 65535" in failure("--kv-events", f"{HOST}:65535")
    with emulator(1) as fleet:
        assert "cannot serve KV events" in failure("--kv-events", f"{HOST}:{fleet.ports[0]}")
