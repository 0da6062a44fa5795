"""`warmroute emulate`, called directly."""

import http.client
import json
import subprocess
import time
from contextlib import closing

import openai
import pytest

from harness.client import call
from harness.ports import HOST
from harness.processes import binary, emulator, wait_until

FAST = ("--speed", 200)
DOCUMENT = " ".join(f"w{number}" for number in range(1000))


def client_of(fleet, replica=0):
    return openai.OpenAI(base_url=f"{fleet.urls[replica]}/v1", api_key="unused", max_retries=0)


def cached_tokens(client, prompt):
    usage = client.completions.create(model="emulated", prompt=prompt, max_tokens=1).usage
    return usage.prompt_tokens_details.cached_tokens


def test_each_replica_has_its_own_cache_and_reports_it():
    with emulator(2, *FAST, "--cache-tokens", 32_000) as fleet:
        assert [cached_tokens(client_of(fleet, replica), DOCUMENT) for replica in (0, 0, 1)] == [0, 992, 0]
        metrics = fleet.metrics(0)
        assert metrics.total("vllm:prefix_cache_queries_total", model_name="emulated") == 2000
        assert metrics.total("vllm:prefix_cache_hits_total") == 992
        assert metrics.total("vllm:cache_config_info", block_size="16", num_gpu_blocks="2000") == 1
        assert metrics.total("process_start_time_seconds") == pytest.approx(time.time(), abs=600)


def test_with_vllms_default_flags_only_the_metrics_count_hits():
    with emulator(1, *FAST, "--no-prompt-tokens-details") as fleet:
        create = client_of(fleet).completions.create
        request = {"model": "emulated", "prompt": DOCUMENT, "max_tokens": 1}
        plain = create(**request)
        *_, last = create(**request, stream=True, stream_options={"include_usage": True})
        for usage in (plain.usage, last.usage):
            assert (usage.prompt_tokens, usage.prompt_tokens_details) == (1000, None)
        assert fleet.metrics(0).total("vllm:prefix_cache_hits_total") == 992


def test_counters_move_when_a_step_has_ended_and_not_before():
    with emulator(1, "--speed", 0.001) as fleet, closing(http.client.HTTPConnection(HOST, fleet.ports[0])) as client:
        client.request("POST", "/v1/completions", json.dumps({"prompt": DOCUMENT}))
        wait_until(lambda: fleet.metrics().total("vllm:num_requests_running") == 1, "the job to start")
        assert fleet.metrics().total("vllm:prefix_cache_queries_total") == 0
        assert call(fleet.ports[0], b"", "/reset_prefix_cache").json() == {"success": False}
    with emulator() as fleet, closing(http.client.HTTPConnection(HOST, fleet.ports[0])) as client:
        client.request("POST", "/v1/completions", json.dumps({"prompt": DOCUMENT, "max_tokens": 50_000}))
        wait_until(lambda: fleet.metrics().total("vllm:generation_tokens_total") > 2, "tokens to be counted")
        names = ("prefix_cache_queries_total", "prompt_tokens_total", "time_to_first_token_seconds_count")
        assert [fleet.metrics().total(f"vllm:{name}") for name in names] == [1000, 1000, 1]
        assert fleet.metrics().total("vllm:request_success_total") == 0


def test_a_full_cache_evicts_the_tail_of_the_oldest_prompt():
    with emulator(1, *FAST, "--cache-tokens", 1600) as fleet:
        client = client_of(fleet)
        first, second = list(range(1024)), list(range(5000, 6023))
        assert [cached_tokens(client, prompt) for prompt in (first, second, first)] == [0, 0, 576]


def test_a_streamed_answer_equals_the_plain_one_and_is_cached_for_the_next_turn():
    with emulator(1, *FAST) as fleet:
        chat = client_of(fleet).chat.completions
        messages = [{"role": "user", "content": DOCUMENT}]
        request = {"model": "emulated", "messages": messages, "max_tokens": 100}
        *chunks, last = chat.create(**request, stream=True, stream_options={"include_usage": True})
        answer = "".join(chunk.choices[0].delta.content for chunk in chunks)
        assert chunks[-1].choices[0].finish_reason == "length"
        assert (last.choices, last.usage.prompt_tokens, last.usage.completion_tokens) == ([], 1002, 100)
        assert len(answer.split()) == 100
        assert answer.startswith("emulated ")
        assert chat.create(**request).choices[0].message.content == answer

        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "go on"}]
        assert chat.create(**request).usage.prompt_tokens_details.cached_tokens == 1088


def test_a_stream_has_usage_only_on_request():
    with emulator(1, *FAST) as fleet:
        chunks = list(client_of(fleet).completions.create(model="emulated", prompt="hi", max_tokens=5, stream=True))
        assert [chunk.usage for chunk in chunks] == [None] * 5


def test_tokens_arrive_while_the_job_is_still_running():
    request = {"model": "emulated", "prompt": "hi", "max_tokens": 50_000, "stream": True}
    with emulator() as fleet, client_of(fleet).completions.create(**request) as chunks:
        for _ in range(5):
            next(chunks)
        assert fleet.metrics().total("vllm:num_requests_running") == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_aborts_its_job(stream):
    with emulator(1, "--speed", 0.001) as fleet:
        with closing(http.client.HTTPConnection(HOST, fleet.ports[0])) as connection:
            connection.request("POST", "/v1/completions", json.dumps({"prompt": DOCUMENT, "stream": stream}))
            wait_until(lambda: fleet.metrics().total("vllm:kv_cache_usage_perc") > 0, "the job to start")
        wait_until(lambda: fleet.metrics().total("vllm:num_requests_running") == 0, "the job to be aborted")
        assert fleet.metrics().total("vllm:kv_cache_usage_perc") == 0


def test_it_stops_cleanly_in_the_middle_of_a_stream():
    request = {"model": "emulated", "prompt": "hi", "max_tokens": 50_000, "stream": True}
    with emulator() as fleet, client_of(fleet).completions.create(**request) as chunks:
        next(chunks)
        assert fleet.process.stop() == 0


def test_refusals_raise_the_sdks_own_errors():
    odd_name = 'a "quoted"\\name'
    with emulator(1, *FAST, "--cache-tokens", 500, "--model", odd_name, "--model", "b") as fleet:
        client = client_of(fleet)
        assert [model.id for model in client.models.list()] == [odd_name, "b"]
        assert fleet.metrics().samples[0].labels["model_name"] == r"a \"quoted\"\\name"
        with pytest.raises(openai.NotFoundError, match="`c` does not exist"):
            client.completions.create(model="c", prompt="hi")
        with pytest.raises(openai.BadRequestError, match="--cache-tokens"):
            client.completions.create(model="b", prompt=DOCUMENT)
        with pytest.raises(
            openai.NotFoundError,
        ) as raised:
            client.embeddings.create(model="b", input="hi")
        assert "/v1/completions" in raised.value.response.json()["detail"]


def test_a_taken_port_is_a_clear_failure():
    with emulator() as fleet:
        address = f"{HOST}:{fleet.ports[0]}"
        second = subprocess.run(
            [binary(), "emulate", "--listen", address], capture_output=True, text=True, timeout=20, check=False
        )
        assert second.returncode == 1
        assert f"cannot listen on {address}" in second.stderr


def test_rendering_gives_the_tokens_that_usage_counts_and_fills_no_cache():
    with emulator(1, *FAST) as fleet:
        client = client_of(fleet)

        def render(path, **body):
            return client.post(f"{path}/render", cast_to=object, body=body)

        [short], [long] = (render("/completions", prompt=prompt) for prompt in (DOCUMENT, DOCUMENT + " more"))
        assert long["token_ids"][:-1] == short["token_ids"]
        assert len(set(short["token_ids"])) > 990
        messages = [{"role": "user", "content": DOCUMENT}]
        ids = render("/chat/completions", messages=messages)["token_ids"]
        usage = client.chat.completions.create(model="emulated", messages=messages).usage
        assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (len(ids), 0)
        with pytest.raises(openai.BadRequestError, match="messages"):
            render("/chat/completions", prompt=DOCUMENT)
