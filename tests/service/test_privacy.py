"""No output shows a blocked phrase or a secret.

The outputs are found in the code's own lists. One that is new fails a test here until it is searched too.
"""

import json
import os
import pkgutil
import pty
import re
import time
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection
from importlib import import_module
from unittest.mock import MagicMock
from urllib.parse import quote

import click
import pytest
from click.testing import CliRunner
from feed_server import ago, rss
from in_process import new_runner
from support import JANUARY, call, eventually, free_port, get, running, write_lines
from trend_feeds import HOUR, background, documents, surge

import phrasetide
from phrasetide.cli import main
from phrasetide.cli.commands import commands
from phrasetide.cli.console import masking_messages
from phrasetide.sinks.protocol import Sink
from phrasetide.sources.feeds.source import FeedSource
from phrasetide.support.errors import InputError
from phrasetide.web import status as status_module
from phrasetide.web.routes import routes

SECRET = "s3cr3tT0ken9f2c41d07b3e"
SECRETS = "|".join([SECRET, re.escape(b64encode(f"me:{SECRET}".encode()).decode()[:-4])])
BLOCKED = r"heat[\W_]*pump|[郑鄭][钦欽]文"
BLOCKED_LATER = r"tidal\W*lagoon"
SHOWN = "night train"
"""Wherever phrases are shown this one is, which proves that there was something to search."""

SINK_OPTIONS = {"output", "events", "tagged"}
SINKS = {"StandardOutput", "FileSink", "KafkaSink", "WebhookSink", "LiveTable"}
OTHER_OUTPUT_OPTIONS = {"format", "annotate", "rejects", "gold", "plot", "listen", "state"}
NO_OUTPUT_OPTIONS = set(
    """alias allow_host author_field block config cut date_order domain_field encoder encoding every group input
    kb keep_copies language least max_words memory method min_count min_pmi min_words mirror no_browser no_listen
    poll public ray_address recent scorer segmenter since start text_field time_field time_zone top train until_end
    user_dict vectors watch whole_files window workers""".split()
)

CALLS = {
    "mine": ["news.jsonl --top 1000", "news.jsonl --annotate"],
    "top": ["--top 1000", "--rejects"],
    "explain": ["night train", "heat pump", "tidal lagoon", "subsidy", "郑钦文"],
    "state": ["show", "verify", "backup backup-{format}"],
    "keyphrases": ["news.jsonl", "news.jsonl --state phrasetide-state --block empty"],
    "new-words": ["news.jsonl"],
    "evaluate": ["news.jsonl --kb known --plot plot.svg", "labelled.jsonl --gold"],
    "kb": ["known"],
}
"""Each is called in each of its formats. `run` and `demo` are started as programs."""


def route_paths():
    return [route.path for route in routes(MagicMock(), MagicMock(), MagicMock())]


def test_every_output_is_known_to_the_search():
    for module in pkgutil.walk_packages(phrasetide.sinks.__path__, "phrasetide.sinks."):
        import_module(module.name)
    sinks = Sink.__subclasses__()
    for sink in sinks:
        sinks += sink.__subclasses__()
    options = {
        each.name
        for command in commands.commands.values()
        for each in command.params
        if isinstance(each, click.Option)
    }
    assert {sink.__name__ for sink in sinks if sink.__module__.startswith("phrasetide.")} == SINKS
    assert set(commands.commands) == {*CALLS, "run", "demo"}
    assert options - NO_OUTPUT_OPTIONS == SINK_OPTIONS | OTHER_OUTPUT_OPTIONS
    assert [path for path in route_paths() if "{" in path] == ["/api/phrases/{phrase:path}"]


def plant(folder, site):
    """Write the inputs and the lists. Returns the addresses of the feeds."""
    start = int(time.time()) - JANUARY - 12 * HOUR
    subjects = [
        "heat pump subsidy",
        "night train",
        "night train; Heat-Pumps",
        "tidal lagoon",
        "grid outage; tidal lagoon barrage",
        "郑钦文夺冠",
        "恭喜鄭欽文晋级",
    ]
    surges = (surge(subject, start + 11.2 * HOUR, 30, HOUR / 2) for subject in subjects)
    rows = documents(background(start, 12, per_hour=30), *surges)
    write_lines(folder / "news.jsonl", [*rows, {"text": ["heat pump"]}, {"text": "a", "time": "郑钦文 day"}])
    write_lines(folder / "labelled.jsonl", [row | {"keyphrases": ["heat pump"]} for row in rows[-60:]])
    lists = {
        "block": "heat pump\n郑钦文\n",
        "watch": "night train\nheat pumps\nheat pump subsidy\ntidal lagoon\n郑钦文夺冠\n",
        "alias": "heat pump grant = green grant\nwarmer = heat pump\n",
        "known": "night train\ngrid outage\n",
        "empty": "",
    }
    for name, text in lists.items():
        (folder / name).write_text(text, encoding="utf-8")

    site.pages[f"/{SECRET}/rss"] = rss(
        {"title": "The night train is back", "link": "story.html", "pubDate": ago(30)},
        {"title": "A night train", "guid": "https://example.com/heat-pump", "pubDate": ago(20)},
        {"title": "One night train", "description": "Far off. " * 60 + "A heat pump.", "pubDate": ago(10)},
        {"title": "Some night train", "pubDate": "heat pump day"},
        {"pubDate": ago(5)},
    ).replace(b">News<", b">Alerts for heat pumps<")
    site.pages[f"/{SECRET}/moved"] = (302, {"Location": f"/{SECRET}/gone?key={SECRET}"}, b"")
    site.pages[f"/{SECRET}/page"] = b"<html>no feed</html>"
    host = site.url.replace("//", f"//me:{SECRET}@")
    return [f"{host}/{SECRET}/{name}?key={SECRET}" for name in ("rss", "moved", "page")]


def served(port):
    """The reply of every route."""
    headers, replies = {"Authorization": f"Bearer {SECRET}"}, {}
    for route in route_paths():
        for path in {re.sub("{.*}", quote(phrase), route) for phrase in CALLS["explain"]}:
            with closing(HTTPConnection("127.0.0.1", port, timeout=40)) as connection:
                connection.request("GET", path, headers=headers)
                reply = connection.getresponse()
                assert reply.status == 200, path
                is_endless = "event-stream" in reply.headers["Content-Type"]
                body = b"".join(reply.readline() for _ in range(9)) if is_endless else reply.read()
                replies[path] = str(reply.headers) + body.decode()
    return replies | {"a refusal": get(port, "/api/status", {"Authorization": "Bearer wrong"})[1]}


def printed(environment, caplog):
    """The output and the log of every command that ends by itself."""
    outputs = {}
    for name, calls in CALLS.items():
        forms = [each.type.choices for each in commands.commands[name].params if each.name == "format"]
        for arguments, form in ((each, form) for each in calls for form in (forms[0] if forms else [None])):
            line = f"{name} {arguments.format(format=form)}" + f" --format {form}" * bool(form)
            caplog.clear()
            result = CliRunner().invoke(commands, line.split(), env=environment, catch_exceptions=False)
            assert result.exit_code == 0, (line, result.output)
            outputs[line] = result.output + caplog.text
    return outputs


def on_a_terminal(arguments, environment):
    controller, terminal = pty.openpty()
    screen = b""
    size = {"TERM": "xterm", "COLUMNS": "200", "LINES": "200"}
    with running(
        *arguments, stdout=terminal, stderr=terminal, env=os.environ | environment | size
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # which is how a terminal ends on Linux
            while block := os.read(controller, 65536):
                screen += block
        assert process.wait() == 0, screen
    os.close(controller)
    return screen.decode()


def leaks(outputs, *patterns):
    pattern = re.compile(f".{{0,60}}(?:{'|'.join(patterns)}).{{0,60}}", re.IGNORECASE)
    return {name: found[0] for name, text in outputs.items() if (found := pattern.search(text))}


def test_no_output_shows_a_blocked_phrase_or_a_secret(tmp_path, site, broker, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "phrasetide")
    posts = {"sound": [], "failing": []}

    def hook(name):
        def receive(request):
            posts[name].append(request.rfile.read(int(request.headers["Content-Length"])).decode())
            return (503 if name == "failing" and is_down else 200, {}, b"")

        site.pages[f"/{SECRET}/{name}"] = receive
        return f"{site.url.replace('//', f'//me:{SECRET}@')}/{SECRET}/{name}?key={SECRET}"

    monkeypatch.setattr(site.RequestHandlerClass, "do_POST", site.RequestHandlerClass.do_GET, raising=False)
    topics, port, is_down = {option: broker.topic() for option in SINK_OPTIONS}, free_port(), True
    secrets = {"PHRASETIDE_TOKEN": SECRET, "PHRASETIDE_KAFKA_SASL_PLAIN_PASSWORD": SECRET}
    environment = secrets | {f"PHRASETIDE_{name.upper()}": name for name in ("block", "watch", "alias")}
    inputs = ["news.jsonl", broker.url(broker.topic()), *plant(tmp_path, site)]
    run = ["run", "--every", "500ms", "--top", 200, *(f"--input={each}" for each in inputs)]
    run += [f"--events={hook(name)}" for name in posts]
    sinks = [f"--{name}={each}" for name in SINK_OPTIONS for each in ("-", name, broker.url(topics[name]))]

    def status():
        code, body = get(port, "/api/status", {"Authorization": f"Bearer {SECRET}"})
        return json.loads(body) if code == 200 else {"inputs": [], "newest": []}

    with (
        (tmp_path / "stdout").open("w") as stdout,
        (tmp_path / "log").open("w") as log,
        running(
            *run,
            *sinks,
            f"--listen=127.0.0.1:{port}",
            stdout=stdout,
            stderr=log,
            env=os.environ | environment,
        ) as process,
    ):
        eventually(lambda: sum(bool(each["problem"]) for each in status()["inputs"]) == 2)
        eventually(lambda: "is back" in str(status()["newest"]))
        eventually(lambda: posts["failing"] and re.search(BLOCKED_LATER, str(posts["sound"])))
        (tmp_path / "block").write_text("heat pump\n郑钦文\n@heat_pump@郑钦文\n", encoding="utf-8")
        eventually(lambda: "block, line 3" in (tmp_path / "log").read_text())
        during = served(port)
        process.terminate()
        assert process.wait(40) == 0
    during |= {name: (tmp_path / name).read_text() for name in (*SINK_OPTIONS, "stdout", "log")}
    for name, topic in topics.items():
        during[f"{name} in Kafka"] = b"".join(key + value for key, value in broker.read(topic)).decode()
    during["webhooks"] = "".join(posts["sound"] + posts["failing"])
    assert leaks(during, BLOCKED, SECRETS) == {}
    assert "Alerts for █" in during["/api/status"] and "█ day" in during["log"]

    # The state now has a snapshot, stories and waiting events with a phrase that is blocked only afterwards.
    (tmp_path / "block").write_text("heat pump\n郑钦文\ntidal lagoons\n", encoding="utf-8")
    after = printed(environment, caplog) | {"plot": (tmp_path / "plot.svg").read_text()}
    posts["failing"], is_down = [], False
    after["terminal"] = on_a_terminal([*run, "--until-end", "--no-listen"], environment)
    after["waiting events"] = "".join(posts["failing"])
    demo = call("demo", "--until-end", "--no-listen", "--events", "-", env=environment)
    after["demo"] = demo.stdout + demo.stderr
    assert leaks(after, BLOCKED, BLOCKED_LATER, SECRETS) == {}

    states = [
        path for folder in ("phrasetide-state", "backup-json") for path in (tmp_path / folder).iterdir()
    ]
    assert leaks({path: path.read_text("latin-1") for path in states}, SECRETS) == {}

    with_phrases = (
        "/api/(snapshot|events|status|phrases/night|.*csv)|/metrics|stdout|output|events|tagged|webhooks"
    )
    with_phrases += "|mine|top --top|explain night|keyphrases|terminal|waiting|demo"
    searched = {name: text for name, text in (during | after).items() if re.match(with_phrases, name)}
    assert [name for name, text in searched.items() if SHOWN not in text] == []


def test_the_messages_and_the_status_of_a_run_are_masked(site, tmp_path, caplog):
    (tmp_path / "block").write_text("heat pump")
    items = {"title": "red fox", "pubDate": ago(5)}, {"title": "barn owl", "pubDate": "heat pump day"}
    site.pages["/feed"] = rss(*items).replace(b">News<", b">Alert - heat pump<")
    source = FeedSource([f"{site.url}/feed"], None, until_end=True)
    with new_runner(lambda *_: source, block=tmp_path / "block") as runner:
        with masking_messages(runner.engine.lists.masked):
            runner.run()
        assert status_module.status(runner.monitor, False)["inputs"][0]["name"] == "Alert - █████████"
    assert "█ day" in caplog.text and "heat pump" not in caplog.text
    with pytest.raises(InputError, match="█ day"), masking_messages(runner.engine.lists.masked):
        raise InputError("'heat pump day' is no time")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["run", "--input", "news.test/feed?token={}"], "http(s)://"),
        (["run", "--input", "me:{}@127.0.0.1:8/feed"], "http(s)://"),
        (["run", "--input", "http:/news.test/{}/feed"], "http(s)://"),
        (["run", "--input", " http://news.test/{}"], "http(s)://"),
        (["run", "--input", "htp://news.test/{}"], "http(s)://"),
        (["run", "--input", "news.test/" + "x" * 300 + "{}"], "http(s)://"),
        (["run", "--input", "-", "--events", "hooks.test/{}"], "http(s)://"),
        (["run", "--input", "http://news.test/a", "http://news.test/b?token={}"], "its own --input"),
        (["mine", "http://news.test/feed?token={}"], "run --input"),
    ],
)
def test_a_mistyped_address_keeps_its_secret(arguments, advice, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("phrasetide.cli.run._stop_on_signals", MagicMock())
    assert main.run_command([each.format(SECRET) for each in arguments])
    message = capsys.readouterr().err
    assert advice in message and SECRET not in message
