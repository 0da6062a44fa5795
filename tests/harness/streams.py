"""Streams that a test holds open while it changes the gateway."""

from harness.chat import chat_body
from harness.client import Client
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange, MockFleet


def open_stream(client: Client, engine: MockFleet) -> Exchange:
    client.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    client.read_head()
    client.read_through()
    return exchange


def ends_whole(client: Client, exchange: Exchange) -> bool:
    exchange.send_chunk(DONE_EVENT)
    exchange.end_stream()
    return client.read_rest() == DONE_EVENT
