"""A compressed body is read like any other, within the limits."""

import gzip
import json
import zlib
from contextlib import closing

import pytest

from harness.aws import sagemaker_runtime
from harness.chat import chat_body, words
from harness.client import call
from harness.messages import encode_body
from harness.mock_engine import Exchange

PLAIN = encode_body(chat_body(words(0, 60_000), model="second"))
BLOCK_BYTES = 1 << 17
ZSTD_HEAD = b"\x28\xb5\x2f\xfd\x00\x38"


def zstd_block(content, size, *, repeats=False, last=False):
    return (size << 3 | repeats << 1 | last).to_bytes(3, "little") + content


def zstd(data):
    """A frame of stored blocks, since Python has no zstd of its own."""
    blocks = [data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)]
    return ZSTD_HEAD + b"".join(zstd_block(each, len(each)) for each in blocks) + zstd_block(b"", 0, last=True)


def coded(coding):
    return [("Content-Encoding", coding)]


@pytest.fixture
def fleet(start_mocks):
    return start_mocks([["first"], ["second"]], Exchange.reply)


@pytest.fixture
def start(start_gateway, fleet):
    def start_with(**top):
        pools = [{"name": name, "backends": [url]} for name, url in zip("ab", fleet.urls, strict=True)]
        return start_gateway(config=json.dumps({"pools": pools, **top}), env={"KEY": "key"}).wait_until_all_usable()

    return start_with


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
        ("zstd", zstd),
        ("zstd", lambda data: zstd(data[:9]) + zstd(data[9:])),
        ("identity", bytes),
    ],
)
def test_it_goes_to_its_model_and_finds_its_prefix(start, fleet, coding, compress):
    gateway = start()
    call(gateway.port, PLAIN)

    reply = call(gateway.port, compress(PLAIN), headers=coded(coding))

    assert fleet.request_counts() == [0, 2]
    received = fleet.engines[1].requests[1]
    assert (received.body == PLAIN, received.header("content-encoding")) == (True, None)
    assert int(reply.header("x-warmroute-expected-cached-tokens")) > 0


def test_sglangs_own_header_names_a_coding_too(start, fleet):
    call(start().port, zstd(PLAIN), headers=[("x-body-compressed", "zstd")])

    (received,) = fleet.engines[1].requests
    assert (received.body == PLAIN, received.header("x-body-compressed")) == (True, None)


def test_what_cannot_be_read_reaches_no_model(start, fleet, connect):
    client = connect(start())
    packed = gzip.compress(PLAIN)

    for coding, body in [("gzip", PLAIN), ("gzip", packed[:-1]), ("gzip", packed + b"x"), ("zstd", zstd(PLAIN)[:-3])]:
        assert client.call(body, headers=coded(coding)).status == 400
    for headers in (coded("br"), coded("gzip, gzip"), coded("identity") + coded("br")):
        reply = client.call(packed, headers=headers)
        assert (reply.status, b"gzip, deflate and zstd" in reply.body) == (415, True)
    assert fleet.request_counts() == [0, 0]


@pytest.mark.parametrize(("limit", "status"), [("body_size", 413), ("all_bodies_size", 503)])
def test_the_limits_count_what_it_unpacks_to(start, limit, status):
    gateway = start(limits={limit: "1MiB"})
    gigabytes = ZSTD_HEAD + zstd_block(b" ", BLOCK_BYTES, repeats=True) * 80_000

    for coding, body in [("zstd", gigabytes), ("gzip", gzip.compress(PLAIN.ljust((1 << 20) + 1)))]:
        reply = call(gateway.port, body, headers=coded(coding))
        assert (reply.status, f"limits.{limit}".encode() in reply.body) == (status, True)
    assert call(gateway.port, gzip.compress(PLAIN), headers=coded("gzip")).status == 200


def test_a_tenants_signature_is_of_the_packed_bytes_and_its_salt_goes_into_the_plain_ones(start, fleet):
    gateway = start(tenants=[{"name": "ann", "access_keys": [{"id": "ANN", "secret_env": "KEY"}]}])

    with closing(sagemaker_runtime(gateway.url, "ANN", "key")) as client:
        client.meta.events.register("before-sign", lambda request, **_: request.headers.add_header(*coded("gzip")[0]))
        client.invoke_endpoint(EndpointName="b", Body=gzip.compress(PLAIN))

    assert set(json.loads(fleet.engines[1].requests[0].body)) == {*json.loads(PLAIN), "cache_salt"}


def spaces(window_log, blocks):
    head = ZSTD_HEAD[:-1] + bytes([(window_log - 10) << 3])
    return head + zstd_block(b" ", BLOCK_BYTES, repeats=True) * blocks + zstd_block(b"{}", 2, last=True)


def test_a_zstd_window_may_be_8_mib_and_no_more(start_gateway, start_mocks):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls)

    allowed, refused = (call(gateway.port, spaces(log, 1), headers=coded("zstd")) for log in (23, 24))

    assert (allowed.status, refused.status) == (200, 400)
    assert b"8 MiB" in refused.body


def test_a_zstd_window_counts_as_memory_for_bodies(start_gateway, start_mocks):
    limits = {"body_size": "8MiB", "all_bodies_size": "12MiB"}
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, config=json.dumps({"limits": limits}))

    assert [call(gateway.port, spaces(log, 56), headers=coded("zstd")).status for log in (17, 23)] == [200, 503]
