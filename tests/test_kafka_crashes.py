"""kill -9 loses no record and counts none twice."""

import json
import random
import sys
import time
from pathlib import Path

from dying import STEPS
from support import call, contents, feed, running, snapshots

from phrasetide.state.checkpoint import StateReader

BAD = [None, b'{"text":', b"\xff\xfe", {"text": 7}]
DYING = [sys.executable, Path(__file__).with_name("dying.py")]
RANDOM_KILLS = 8


def test_kills_at_random_and_at_each_step_of_a_commit(broker, tmp_path):
    chance = random.Random(0)
    topic, results = broker.topic(3), broker.topic()
    rounds = [*STEPS, *[None] * RANDOM_KILLS]
    chance.shuffle(rounds)
    rows = feed(600 * len(rounds), step=5)
    common = ["run", "--input", broker.url(topic), "--window", "2h", "--start", "earliest", "--no-listen"]
    crashing = [*common, "--state", tmp_path / "state", "--output", broker.url(results), "--every", "50ms"]

    for number, step in enumerate(rounds):
        for partition in range(3):
            values = rows[600 * number + partition : 600 * (number + 1) : 3]
            values.insert(chance.randrange(len(values)), chance.choice(BAD))
            broker.send(topic, values, partition)
        if step:
            with running(step, chance.choice([2, 3]), *crashing, command=DYING) as process:
                assert process.wait(60) == -9
        else:
            with running(*crashing):
                time.sleep(chance.uniform(0.5, 2.0))
    call(*crashing, "--until-end")

    records = broker.read(results)
    assert {key for key, _ in records} == {b"snapshot"}
    delivered = [json.loads(value) for _, value in records]
    sequences = [each["sequence"] for each in delivered]
    assert sequences == sorted(sequences)
    assert len({value for _, value in records}) == len(set(sequences)) > len(STEPS) // 2
    assert len({each["stream"] for each in delivered}) == 1

    clean = snapshots(*common, "--state", tmp_path / "clean", "--until-end")[-1]
    assert contents(delivered[-1]) == contents(clean)
    assert clean["window"]["documents"] == 7200 // 5
    tally = json.loads(StateReader(tmp_path / "state").fact("ledger"))["tally"]
    assert (tally["documents"], sum(tally["rejects"].values())) == (len(rows), 3 * len(rounds))
