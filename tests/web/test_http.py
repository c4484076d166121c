"""The HTTP routes, and a real Prometheus."""

import asyncio
import json
import os
import re
import socket
import subprocess
from base64 import b64encode
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import quote

import httpx
import pytest
import yaml
from in_process import invoke
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import PlainTextResponse
from support import ROOT, eventually, feed, free_port, get, running, write_lines

from phrasetide.support.errors import SettingsError
from phrasetide.web.guard import Guard
from phrasetide.web.server import Access, listen

DEPLOY = ROOT / "deploy"
TOKEN = "a token for the tests"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    rows = [*feed(300), {"text": 7}]
    path, port = write_lines(tmp_path_factory.mktemp("http") / "a.jsonl", rows), free_port()
    with running(
        "run", "--input", path, "--listen", f"127.0.0.1:{port}", "--every", "1d", stdout=subprocess.DEVNULL
    ):
        eventually(lambda: get(port, "/readyz")[0] == 200)
        yield port


def test_the_metrics_agree_with_the_snapshot(port):
    snapshot = json.loads(get(port, "/api/snapshot")[1])
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    values = {
        (s.name.removeprefix("phrasetide_"), *s.labels.values()): s.value for f in families for s in f.samples
    }
    assert values["documents_total",] == values["window_documents",] == snapshot["window"]["documents"] == 300
    assert values["rejects_total", "text_not_a_string"] == 1
    assert values["feature_penalty", "pmi"] == snapshot["weights"]["pmi"]["penalty"]
    assert values["top_phrase_rank", snapshot["phrases"][0]["phrase"]] == 1
    assert values["lag_records",] == 0
    for name in (
        "table_ngrams",
        "process_resident_memory_bytes",
        "checkpoint_age_seconds",
        "publish_duration_seconds",
    ):
        assert values[name,] > 0


def test_the_server_answers_before_there_is_an_engine(compiling_port):
    paths = ("/", "/api/status", "/metrics", "/readyz", "/api/phrases/x")
    codes, (page, status, metrics, *_) = zip(*(get(compiling_port, path) for path in paths), strict=True)
    assert codes == (200, 200, 200, 503, 503)
    assert "app.js" in page and json.loads(status)["compiling"] is True
    ours = [each for each in text_string_to_metric_families(metrics) if "_process_" not in each.name]
    assert [(each.name, each.type, each.samples[0].value) for each in ours] == [
        ("phrasetide_ready", "gauge", 0)
    ]


def test_health_and_a_foreign_host(port):
    assert get(port, "/healthz")[0] == get(port, "/healthz", {"Host": f"localhost:{port}"})[0] == 200
    assert get(port, "/api/snapshot", {"Host": "rebound.example"})[0] == 400


@pytest.mark.parametrize(
    ("allowed", "host", "status"),
    [
        ("News.Example:8443", "news.example:8443", 200),
        ("news.example:443", "news.example", 200),
        ("news.example", "news.example.:8377", 200),
        ("[fd00::1]:8377", "[FD00::1]:8377", 200),
        ("fd00::1", "[fd00::1]", 200),
        ("news.example:8443", "other.example:8443", 400),
        ("fd00::1", "[fd00::2]", 400),
        ("news.example", "", 400),
    ],
)
def test_an_allowed_host_may_have_a_port(allowed, host, status):
    async def ask():
        transport = httpx.ASGITransport(Guard(PlainTextResponse("ok"), [allowed], None))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get("http://127.0.0.1/", headers={"Host": host})

    assert asyncio.run(ask()).status_code == status


def test_an_allowed_host_that_could_never_match_is_an_error():
    with pytest.raises(SettingsError, match="--allow-host"):
        listen("127.0.0.1", 0, Access(None, False, ["https://news.example/"]))


def test_promtool_passes_the_metrics(port, program):
    done = subprocess.run(
        [program("promtool"), "check", "metrics"],
        input=get(port, "/metrics")[1],
        text=True,
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_prometheus_scrapes_the_demo_and_every_grafana_query_has_data(program, tmp_path):
    port, own = free_port(), free_port()
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"], config["rule_files"] = (
        "500ms",
        [str(DEPLOY / "prometheus/alerts.yml")],
    )
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"], job["authorization"] = [f"127.0.0.1:{port}"], {"credentials": TOKEN}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    ]
    queries += re.findall(r"phrasetide_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())

    def has_data(query):
        status, body = get(own, f"/api/v1/query?query={quote(query)}")
        return status == 200 and json.loads(body)["data"]["result"]

    options = [
        "--config.file=prometheus.yml",
        f"--web.listen-address=127.0.0.1:{own}",
        f"--storage.tsdb.path={tmp_path}/data",
    ]
    with (
        running(
            "demo",
            "--listen",
            f"127.0.0.1:{port}",
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PHRASETIDE_TOKEN": TOKEN},
        ),
        running(*options, command=[program("prometheus")], stderr=subprocess.DEVNULL, cwd=tmp_path),
    ):
        for query in queries:
            eventually(partial(has_data, query))
        assert [get(port, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
        for path in ("/", "/static/app.js", "/metrics", "/api/snapshot", "/api/phrases/heat%20pump"):
            offers = [
                "",
                "Bearer wrong",
                "Basic é",
                f"Bearer {TOKEN}",
                f"Basic {b64encode(f'me:{TOKEN}'.encode()).decode()}",
            ]
            assert [get(port, path, {"Authorization": offer})[0] for offer in offers] == [
                401,
                401,
                401,
                200,
                200,
            ]


def test_the_alert_rules_pass_their_tests(program):
    done = subprocess.run(
        [program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml"], capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_beyond_loopback_a_token_is_required():
    assert "PHRASETIDE_TOKEN" in invoke("demo", "--listen", "0.0.0.0:0", status=2).stderr
    assert (
        "guessed"
        in invoke("demo", "--listen", "127.0.0.1:0", env={"PHRASETIDE_TOKEN": "short"}, status=2).stderr
    )


def test_phrases_exports_and_weights(port):
    assert json.loads(get(port, f"/api/phrases/{quote('固态电池')}")[1])["verdict"]["rule"] == "listed"
    assert json.loads(get(port, "/api/phrases/TCP%2FIP")[1])["count"] == 0
    assert [get(port, f"/api/phrases/{text}")[0] for text in (",%20!", "", "x" * 201)] == [400, 400, 414]
    assert get(port, "/api/phrases.csv")[1].startswith("\ufeffrank,phrase,score")
    assert get(port, "/api/trending.csv")[1].startswith("\ufeffrank,phrase,score")
    weights = json.loads(get(port, "/api/weights")[1])
    assert len(weights["correlations"]) == len(weights["weights"]) == len(weights["features"]) > 4


def test_events_start_with_the_snapshot_and_nothing_can_be_written(port):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/api/snapshot")
        refused = connection.getresponse()
        refused.read()
        assert refused.status == 405
        connection.request("GET", "/api/events")
        reply = connection.getresponse()
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        data = next(line for line in iter(reply.readline, b"") if line.startswith(b"data: "))
    assert data.decode()[6:-1] == get(port, "/api/snapshot")[1]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Cookie": "x" * 30_000}, {200}),
        ({"Cookie": "x" * 70_000}, {400, 431}),
        ({"Content-Length": "1000000000"}, {413}),
    ],
)
def test_a_request_past_the_limits_is_refused(headers, status, port):
    assert get(port, "/healthz", headers)[0] in status


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "--no-listen"
            in invoke("demo", "--listen", f"127.0.0.1:{taken.getsockname()[1]}", status=1).stderr
        )
