"""A document's source is its own field, its item's <source>, its feed's title or its URL's host."""

import io

import numpy as np

from phrasetide.sources.documents import Fields
from phrasetide.sources.feeds.memory import FeedPosition
from phrasetide.sources.feeds.names import position_name
from phrasetide.sources.feeds.secrets import Secrets
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.kafka.identity import PartitionPosition
from phrasetide.sources.protocol import Batch, Position

SOURCES = [
    ({"source": " Harbour  Post ", "url": "https://other.test/a"}, "Harbour Post"),
    ({"Source": {"id": None, "name": "Valley News"}}, "Valley News"),
    ({"source": {"title": "海港日报"}}, "海港日报"),
    ({"source": '<a href="https://app.test">Web App</a>', "link": "https://posts.test/1"}, "posts.test"),
    ({"source": float("nan"), "url": "https://user:key@WWW.Example.org:8443?q=a/b"}, "example.org"),
    ({"source": "https://example.org/feed?key=1"}, "example.org"),
    ({"source": "ftp://bob:hunter2@h.org/x?key=SECRET"}, "h.org"),
    ({"source": "jdbc:mysql://bob:hun/ter2@h.org/x"}, None),
    ({"source": "file:///home/bob/x"}, None),
    ({"_source": {"title": "A headline"}, "url": "/relative"}, None),
    ({}, None),
]


def test_a_record_has_the_same_source_alone_and_among_others():
    records, expected = [{"text": "red fox"} | fields for fields, _ in SOURCES], [name for _, name in SOURCES]
    for groups in ([records], [[record] for record in records]):
        batch = Batch.joined(
            [
                Batch.of(
                    Fields(None, None).read(rows, "in"),
                    Position("/home/ann/in"),
                    range(len(rows)),
                    np.arange(len(rows)),
                )
                for rows in groups
            ]
        )
        assert batch.sources.tolist() == expected
        assert batch.sources_or_inputs() == [name or "in" for name in expected]


def test_a_feed_in_a_file_gives_its_items_sources_and_its_title():
    data = b"""<rss version="2.0"><channel><title>Digest of https://example.org/key</title>
        <item><title>One</title><source url="https://a.test">Post &amp; Mail</source></item>
        <item><title>Two</title><link>https://b.test/2</link></item></channel></rss>"""
    (batch,) = Reader(io.BufferedReader(io.BytesIO(data)), "in", Position("in"), Fields(None, None), None)
    assert dict(zip(batch.texts, batch.sources, strict=True)) == {"One": "Post & Mail", "Two": "Digest of …"}


def test_a_feed_is_named_by_its_host_and_a_partition_by_its_topic():
    feed = FeedPosition(position_name("https://bob:hunter2@example.org/t0k3n/feed?key=1"))
    assert (feed.input_name(), PartitionPosition("kafka:news/3").input_name()) == (
        "example.org",
        "kafka:news",
    )


def test_a_key_in_an_items_source_is_hidden():
    secrets = Secrets("https://example.org/feed?token=9f8e7d6c5b")
    assert secrets.source({"source": "Alerts for 9f8e7d6c5b"}, "Feed") == "Alerts for …"
