"""Kafka in and out, against a real broker."""

import json
import os
import subprocess
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from in_process import last_snapshot, output_of, replay, snapshots
from support import (  # fmt: skip
    call,
    contents,
    counts_of,
    eventually,
    feed,
    free_port,
    get,
    metric,
    published,
    running,
    wait_for_documents,
    write_lines,
)

IMPATIENT = {
    f"PHRASETIDE_KAFKA_{name}_MS": "1500" for name in ("REQUEST_TIMEOUT", "DELIVERY_TIMEOUT", "MAX_BLOCK")
}
"""Time limits under which a miner soon notices that a broker or a topic has gone."""


@pytest.fixture
def miner(tmp_path):
    """The arguments of a run on a topic."""
    return lambda broker, topic, *more: [
        "run",
        "--input",
        broker.url(topic),
        "--state",
        tmp_path / "state",
        *more,
    ]


def texts(count, seed=0):
    return [row["text"].encode() for row in feed(count, seed)]


def test_bad_records_are_rejected_once(broker, miner, tmp_path):
    topic = broker.topic()
    broker.send(topic, [b"red fox", None, b'{"text":', b"\xff\xfe", {"text": 7}, b' {"text": "grey heron"}'])
    for _ in range(2):
        assert last_snapshot(*miner(broker, topic))["window"]["documents"] == 2
    rejects = snapshots("top", "--rejects", "--format", "json", "--state", tmp_path / "state")
    reasons = ["tombstone", "bad_json", "bad_encoding", "text_not_a_string"]
    assert [(each["position"], each["reason"]) for each in rejects] == list(enumerate(reasons, 1))


def test_every_codec(broker, miner):
    topic = broker.topic()
    for seed, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        broker.send(topic, texts(50, seed), **{"compression.type": codec})
    assert last_snapshot(*miner(broker, topic))["window"]["documents"] == 200


def test_a_lagging_partition_loses_nothing(broker, miner, tmp_path, caplog):
    topic, rows = broker.topic(2), feed(30_000)
    broker.send(topic, rows[::30], partition=0)
    broker.send(topic, [row for number, row in enumerate(rows) if number % 30], partition=1)
    options = ["--window", "2h", "--keep-copies"]
    merged = last_snapshot(*miner(broker, topic, *options))
    assert "late" not in caplog.text
    expected = last_snapshot("run", "--input", write_lines(tmp_path / "a.jsonl", rows), *options)
    assert contents(merged) == contents(expected)


def test_aborted_records_do_not_count_and_markers_do_not_hang(broker, miner):
    topic = broker.topic()
    producer = Producer(broker.config | {"transactional.id": topic})
    producer.init_transactions(20)
    for seed, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        for value in texts(10, seed):
            producer.produce(topic, value)
        producer.flush()
        end(20)
    assert last_snapshot(*miner(broker, topic))["window"]["documents"] == 20


@pytest.mark.parametrize(("start", "accepted"), [("window", 5), ("earliest", 15), ("latest", 0)])
def test_where_a_fresh_state_starts(start, accepted, broker, miner):
    topic = broker.topic()
    broker.send(
        topic,
        [{"text": text.decode(), "time": time.time()} for text in texts(10)],
        timestamp=int(time.time() - 7200) * 1000,
    )
    broker.send(topic, texts(5, 1))
    arguments = miner(broker, topic, "--window", "1h", "--start", start)
    assert last_snapshot(*arguments)["window"]["documents"] == accepted
    broker.send(topic, [b"red fox"], timestamp=4_102_444_800_000)
    assert last_snapshot(*arguments)["window"]["documents"] == accepted + 1


def test_earliest_still_applies_if_nothing_has_been_read(broker, miner):
    topic = broker.topic()
    broker.send(topic, texts(10), timestamp=int(time.time() - 2 * 86_400) * 1000)
    assert last_snapshot(*miner(broker, topic))["window"]["documents"] == 0
    assert last_snapshot(*miner(broker, topic, "--start", "earliest"))["window"]["documents"] == 10


def test_a_quiet_topic_is_published_committed_and_watched_for_partitions(broker, miner, tmp_path):
    topic, out, port = broker.topic(2), tmp_path / "out", free_port()
    with running(
        *miner(
            broker,
            topic,
            "--output",
            out,
            "--every",
            "300ms",
            "--listen",
            f"127.0.0.1:{port}",
            "--group",
            topic,
        )
    ) as process:
        eventually(lambda: get(port, "/readyz")[0] == 200)
        broker.send(topic, texts(50), partition=1)
        snapshot = wait_for_documents(out, 50)
        assert (
            snapshots("top", "--format", "json", "--state", tmp_path / "state")[0]["phrases"]
            == snapshot["phrases"]
        )
        eventually(lambda: published(out)[-1]["sequence"] > snapshot["sequence"] + 1)
        group = Consumer(broker.config | {"group.id": topic})
        eventually(lambda: group.committed([TopicPartition(topic, 1)], timeout=10)[0].offset == 50)
        group.close()

        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        broker.send(topic, texts(7, 1), partition=2)
        wait_for_documents(out, 57)
        assert metric(port, "lag_records") == 0
        process.terminate()
        assert process.wait(20) == 0


def test_expired_offsets_are_reported_as_a_gap(broker, miner):
    topic, port = broker.topic(), free_port()
    broker.send(topic, texts(100))
    last_snapshot(*miner(broker, topic))
    broker.send(topic, texts(450, 1))
    for deletion in broker.admin.delete_records([TopicPartition(topic, 0, 500)]).values():
        deletion.result()
    with running(
        *miner(broker, topic, "--listen", f"127.0.0.1:{port}"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        eventually(lambda: metric(port, "documents_total") == 150)
        assert metric(port, "gap_records_total") == 400
        process.terminate()
        assert b"offsets 100 to 499 expired" in process.stderr.read()


def test_a_recreated_topic_is_read_from_its_start(broker, miner):
    topic = broker.topic()
    broker.send(topic, texts(40))
    last_snapshot(*miner(broker, topic))
    broker.admin.delete_topics([topic])[topic].result()
    broker.send(broker.topic(name=topic), texts(15, 1))
    assert last_snapshot(*miner(broker, topic))["window"]["documents"] == 55


def test_a_mistyped_topic_is_named_and_not_created(broker, miner):
    assert "no such topic" in call(*miner(broker, "phrasetide-mistyped"), "--no-listen", status=1).stderr
    assert "phrasetide-mistyped" not in broker.admin.list_topics(timeout=10).topics


def test_a_topic_that_is_deleted_under_a_run_is_not_made_again(broker, miner, tmp_path):
    topic, results, log = broker.topic(), broker.topic(), tmp_path / "log"
    arguments = miner(broker, topic, "--output", broker.url(results), "--every", "200ms", "--no-listen")
    with log.open("wb") as file, running(*arguments, stderr=file, env=os.environ | IMPATIENT) as process:
        eventually(lambda: broker.read(results))
        for deletion in broker.admin.delete_topics([topic, results]).values():
            deletion.result()
        eventually(lambda: "no such topic" in log.read_text() and "cannot write to" in log.read_text())
        process.terminate()
        assert process.wait(20) == 0
    assert not {topic, results} & broker.admin.list_topics(timeout=10).topics.keys()
    assert "Traceback" not in log.read_text()


def test_a_misnamed_text_field_loses_nothing_that_trickled_in(broker, miner, tmp_path):
    topic, out = broker.topic(), tmp_path / "out"
    broker.send(topic, [{"bio": text.decode()} for text in texts(60)])
    with running(
        *miner(broker, topic, "--no-listen", "--every", "100ms", "--output", out), stderr=subprocess.PIPE
    ) as process:
        eventually(lambda: len(published(out)) > 5)
        broker.send(topic, [{"bio": text.decode()} for text in texts(60, 1)])
        assert process.wait(20) == 1
        assert b"--text-field" in process.stderr.read()
    assert last_snapshot(*miner(broker, topic, "--text-field", "bio"))["window"]["documents"] == 120


def test_an_oversized_snapshot_is_named_and_does_not_stick(broker, tmp_path):
    topic, path = (
        broker.topic(),
        write_lines(tmp_path / "a.jsonl", [{"text": text.decode()} for text in texts(3000)]),
    )
    arguments = [
        "run",
        "--input",
        path,
        "--output",
        broker.url(topic),
        "--until-end",
        "--no-listen",
        "--state",
        tmp_path,
    ]
    arguments += ["--scorer", "paper", "--min-count", 1, "--min-pmi", 0]
    assert "lower --top" in call(*arguments, "--top", 100_000, status=1).stderr
    output_of(*arguments)
    assert [json.loads(value)["sequence"] for _, value in broker.read(topic)] == [2]


def test_an_outage_is_ridden_out_and_does_not_hang_a_stop(own_broker, miner):
    broker, port = own_broker, free_port()
    topic, results = broker.topic(), broker.topic()
    broker.send(topic, texts(20))
    with running(
        *miner(
            broker,
            topic,
            "--output",
            broker.url(results),
            "--every",
            "200ms",
            "--listen",
            f"127.0.0.1:{port}",
        ),
        env=os.environ | IMPATIENT,
    ) as process:
        eventually(lambda: metric(port, "window_documents") == 20 and broker.read(results))
        broker.stop()
        eventually(
            lambda: (
                get(port, "/readyz")[0] == 503
                and metric(port, f'output_up{{output="{broker.url(results)}"}}') == 0
            )
        )
        assert get(port, "/healthz")[0] == 200
        missed = metric(port, "snapshot_sequence") + 15
        eventually(lambda: metric(port, "snapshot_sequence") >= missed)
        broker.start()
        broker.send(topic, texts(5, 1))
        eventually(lambda: json.loads(broker.read(results)[-1][1])["window"]["documents"] == 25)
        sequences = [json.loads(value)["sequence"] for _, value in broker.read(results)]
        assert sequences == sorted(sequences)
        assert len(sequences) < sequences[-1] - 10  # only the newest waited out the outage
        broker.stop()
        process.terminate()
        assert process.wait(20) == 0


def test_several_brokers_of_another_make(tmp_path):
    cluster = Producer({"test.mock.num.brokers": 3, "log_level": 0})
    for number, value in enumerate(texts(200)):
        cluster.produce("news", value, key=str(number))
    assert cluster.flush(20) == 0
    servers = ",".join(
        f"{each.host}:{each.port}" for each in cluster.list_topics(timeout=10).brokers.values()
    )
    arguments = ["run", "--input", f"kafka://{servers}/news", "--state", tmp_path, "--start", "earliest"]
    snapshot = last_snapshot(*arguments, env={"PHRASETIDE_KAFKA_API_VERSION": "2.3"})
    assert snapshot["window"]["documents"] == 200
    assert "heat pump" in counts_of(snapshot)


def test_kcat_reads_the_output(broker, program, tmp_path):
    topic, path = broker.topic(), write_lines(tmp_path / "a.jsonl", feed(250))
    expected = replay(path, "--output", broker.url(topic), "--output", "-")
    done = subprocess.run(
        [program("kcat"), "-C", "-e", "-q", "-b", broker.address, "-t", topic],
        capture_output=True,
        timeout=30,
    )
    assert list(map(json.loads, done.stdout.splitlines())) == expected


def test_keyphrases_go_to_a_topic_under_their_ids(broker, miner):
    topic, tagged = broker.topic(), broker.topic()
    broker.send(topic, [{"id": 7, "text": "The heat pump, a heat pump."}, "固态电池的成本".encode()])
    last_snapshot(*miner(broker, topic), "--tagged", broker.url(tagged))
    (key, first), (_, second) = ((key, json.loads(value)) for key, value in broker.read(tagged))
    assert (key, first["id"], first["keyphrases"][0]["phrase"]) == (b"7", "7", "heat pump")
    assert second["id"].endswith(":1") and second["keyphrases"][0]["phrase"] == "固态电池"
