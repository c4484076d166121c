"""The HTTP routes, and a real Prometheus."""

import json
import socket
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import call, eventually, feed, free_port, get, running, write_lines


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


def test_health_and_a_foreign_host(port):
    assert get(port, "/healthz")[0] == get(port, "/healthz", {"Host": f"localhost:{port}"})[0] == 200
    assert get(port, "/api/snapshot", {"Host": "rebound.example"})[0] == 400


def test_promtool_passes_the_metrics(port, program):
    done = subprocess.run(
        [program("promtool"), "check", "metrics"],
        input=get(port, "/metrics")[1],
        text=True,
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_prometheus_scrapes_them(port, program, tmp_path):
    job = {
        "job_name": "phrasetide",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    own = free_port()
    options = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{own}",
    ]
    with running(*options, command=[program("prometheus")], stderr=subprocess.DEVNULL):
        eventually(lambda: '"300"' in get(own, "/api/v1/query?query=phrasetide_window_documents")[1])


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "--no-listen" in call("demo", "--listen", f"127.0.0.1:{taken.getsockname()[1]}", status=1).stderr
        )
