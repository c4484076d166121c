"""A real broker for the tests, and librdkafka as a second client that shares no code with ours."""

import json
import socket
import struct
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from importlib import resources

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from support import eventually, free_port


class Broker:
    """Uses the cluster at `address`, or else starts noida-db with its data in `folder`."""

    def __init__(self, folder, address=None):
        self.port = free_port()
        self.address = address or f"127.0.0.1:{self.port}"
        self.config = {"bootstrap.servers": self.address, "log_level": 0}
        self._folder = folder
        self._process = None
        if address is None:
            self.start()
        self.admin = AdminClient(self.config)

    def start(self):
        program = resources.files("noida_db") / "noida-db"
        options = [
            "--only",
            "kafka",
            "--host",
            "127.0.0.1",
            "--kafka-port",
            self.port,
            "--data-dir",
            self._folder,
        ]
        self._process = subprocess.Popen(
            [str(program), "start", *map(str, options)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        eventually(self._listens)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    close = stop

    def topic(self, partitions=1, name=None):
        name = name or f"phrasetide-test-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions)])[name].result()
        return name

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def send(self, topic, values, partition=0, timestamp=0, **config):
        producer = Producer(self.config | config)
        for value in values:
            data = json.dumps(value).encode() if isinstance(value, dict) else value
            producer.produce(topic, data, partition=partition, timestamp=timestamp)
        assert producer.flush(20) == 0

    def read(self, topic):
        """(key, value) of every record in partition 0."""
        consumer = Consumer(self.config | {"group.id": uuid.uuid4().hex, "enable.auto.commit": False})
        _, end = consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=10)
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        records, deadline = [], time.monotonic() + 20
        while len(records) < end and time.monotonic() < deadline:
            records += [(each.key(), each.value()) for each in consumer.consume(end - len(records), 0.2)]
        consumer.close()
        return records

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def proxy(broker, context=None, damage=(b"", b""), delay=lambda: 0):
    """Yields its port, which it also puts in the broker's metadata so that clients stay with it."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    advertised = [b"127.0.0.1" + struct.pack(">i", each) for each in (broker.port, port)]

    def frame(stream):
        size = stream.read(4)
        return size + stream.read(struct.unpack(">i", size)[0])

    def serve(client):
        with (
            suppress(OSError, struct.error),
            socket.create_connection(("127.0.0.1", broker.port)) as upstream,
        ):
            client = context.wrap_socket(client, server_side=True) if context else client
            requests, replies = client.makefile("rb"), upstream.makefile("rb")
            while True:
                upstream.sendall(frame(requests))
                time.sleep(delay())
                client.sendall(frame(replies).replace(*advertised).replace(*damage))
        client.close()

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield port
