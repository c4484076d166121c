"""Time `run` on a Kafka topic beside a bare consumer that only decodes the JSON: whole processes.

uv run bench/kafka_rate.py HEADLINES.jsonl
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from broker import Broker

BARE = """
import json, sys
from kafka import KafkaConsumer, TopicPartition
address, topic, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
consumer = KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest")
consumer.assign([TopicPartition(topic, number) for number in range(3)])
while left:
    for records in consumer.poll(100).values():
        left -= len([json.loads(record.value) for record in records])
"""


def timed(*command):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout


def main():
    values = Path(sys.argv[1]).read_bytes().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder, "broker"))
        try:
            topic, results = broker.topic(3), broker.topic()
            for partition in range(3):
                broker.send(
                    topic, values[partition::3], partition, **{"queue.buffering.max.messages": len(values)}
                )
            for attempt in range(4):
                bare, _ = timed("-c", BARE, broker.address, topic, len(values))
                ends = ("--input", broker.url(topic), "--output", broker.url(results), "--output", "-")
                ours, output = timed(
                    "-m",
                    "phrasetide",
                    "run",
                    *ends,
                    "--state",
                    Path(folder, str(attempt)),
                    "--until-end",
                    "--no-listen",
                )
                assert json.loads(output.splitlines()[-1])["window"]["documents"] > len(values) / 2
                print(
                    f"bare {len(values) / bare:,.0f}/s  run {len(values) / ours:,.0f}/s  ratio {bare / ours:.2f}"
                )
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
