"""Ids that only one replica knows, and forms and keys of tenants."""

import json

import openai
import pytest

from harness.client import call
from harness.messages import encode_head
from harness.mock_engine import Exchange

KEYS = {"OLD": "the-old-key-of-alice", "NEW": "the-new-key-of-alice", "BOB": "the-only-key-of-bob"}
TENANTS = [
    {"name": "alice", "api_keys": [{"env": "OLD"}, {"env": "NEW"}], "models": ["whisper"]},
    {"name": "bob", "api_key_env": "BOB"},
]


def keep_jobs(exchange):
    own = f"job-{exchange.engine.port}"
    if exchange.request.method == "POST":
        exchange.reply({"id": f"{own}-{len(exchange.engine.requests)}", "status": "queued"})
    else:
        exchange.reply({}, 200 if own in exchange.request.target else 404)


@pytest.mark.parametrize("path", ["/v1/videos", "/v1/batches", "/custom/render/jobs"])
def test_a_job_is_polled_where_it_was_made(start_gateway, start_mocks, path):
    fleet = start_mocks(3, keep_jobs)
    opened = ["--allow-path", "/v1/batches", "--allow-path", "/custom"]
    gateway = start_gateway(fleet.urls, "--policy", "round-robin", *opened).wait_until_all_usable()
    jobs = [call(gateway.port, {"prompt": "a cat"}, path).json()["id"] for _ in range(3)]

    assert {call(gateway.port, path=f"{path}/{job}{rest}").status for job in jobs for rest in ("", "/content")} == {200}


def test_a_batch_goes_where_its_file_is(start_gateway, start_mocks):
    fleet = start_mocks(3, keep_jobs)
    opened = ["--allow-path", "/v1/batches", "--allow-path", "/v1/files"]
    gateway = start_gateway(fleet.urls, "--policy", "round-robin", *opened).wait_until_all_usable()
    file = call(gateway.port, b"lines", "/v1/files").json()["id"]

    for _ in range(3):
        call(gateway.port, {"input_file_id": file}, "/v1/batches")

    assert sorted(fleet.request_counts()) == [0, 0, 4]


def test_a_batchs_output_is_fetched_where_the_batch_ran(start_gateway, start_mocks):
    def answer(exchange):
        if exchange.request.target.startswith("/v1/batches/"):
            exchange.reply({"id": exchange.request.target[12:], "output_file_id": f"job-{exchange.engine.port}-out"})
        else:
            keep_jobs(exchange)

    opened = ["--allow-path", "/v1/batches", "--allow-path", "/v1/files"]
    gateway = start_gateway(start_mocks(3, answer).urls, "--policy", "round-robin", *opened).wait_until_all_usable()
    batch = call(gateway.port, {}, "/v1/batches").json()["id"]
    output = call(gateway.port, path=f"/v1/batches/{batch}").json()["output_file_id"]

    assert {call(gateway.port, path=f"/v1/files/{output}/content").status for _ in range(3)} == {200}


@pytest.fixture
def audio(start_mocks):
    return start_mocks([["whisper", "other"]], lambda exchange: exchange.reply({"id": "job-1", "text": "heard"}))


@pytest.fixture
def shared(start_gateway, audio):
    pool = {"name": "audio", "backends": audio.urls, "tenant_isolation": "none"}
    settings = {"tenants": TENANTS, "pools": [pool], "allow_paths": ["/v1/videos"]}
    return start_gateway(config=json.dumps(settings), env=KEYS).wait_until_all_usable()


def test_a_job_is_closed_to_other_tenants(shared, audio):
    def status(key, *request):
        return call(shared.port, *request, [("x-api-key", KEYS[key])]).status

    assert status("OLD", {"model": "whisper"}, "/v1/videos") == 200
    assert [status(key, None, "/v1/videos/job-1") for key in ("NEW", "BOB")] == [200, 404]
    assert {status("BOB", None, f"/v1/videos{rest}") for rest in ("", "//job-1", "/generations/job-1")} == {404}
    assert len(audio.engines[0].requests) == 2


@pytest.mark.parametrize("key", ["OLD", "NEW"])
def test_a_tenant_transcribes_with_either_key_and_only_its_models(start_gateway, audio, key):
    settings = {"tenants": TENANTS, "pools": [{"name": "audio", "backends": audio.urls}]}
    gateway = start_gateway(config=json.dumps(settings), env=KEYS).wait_until_all_usable()
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=KEYS[key], max_retries=0) as sdk:
        sound = ("a voice.wav", b"RIFF\r\n--\x00" * 1000)

        assert sdk.audio.transcriptions.create(model="whisper", file=sound).text == "heard"
        with pytest.raises(openai.APIStatusError):
            sdk.audio.translations.create(model="other", file=sound)
        assert sdk.audio.speech.create(model="whisper", input="Hello", voice="alloy").response.status_code == 200
    assert len(audio.engines[0].requests) == 2


def part(disposition, value):
    return f"--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{value}\r\n"


OWN = part('name="model"', "whisper")


@pytest.mark.parametrize(
    ("form", "status"),
    [
        (OWN + "--b--\r\n", 200),
        (part("name=model", "whisper") + part("name=file; filename=a.wav; filename*=utf-8''a.wav", "x") + "--b--", 200),
        (OWN + part('name="model"', "other") + "--b--", 400),
        (OWN + part('name="file"; name="model"', "other") + "--b--", 400),
        (OWN + part("name*=utf-8''model", "other") + "--b--", 400),
        (OWN + "--b--\r\n" + part('name="model"', "other") + "--b--", 400),
        (OWN + part('name="vllm_xargs"', "{}") + "--b--", 403),
    ],
)
def test_a_form_that_engines_could_read_differently_is_refused(shared, audio, connect, form, status):
    audio.engines[0].handler = Exchange.reply
    headers = [("x-api-key", KEYS["OLD"]), ("Content-Type", "multipart/form-data; boundary=b")]
    client = connect(shared)

    head = encode_head("POST /v1/audio/transcriptions HTTP/1.1", [*headers, ("Content-Length", str(len(form)))])
    client.write(head + form.encode())

    assert client.read_reply().status == status
