"""How much 200 open dashboards slow a live run, and how fast the API answers meanwhile.

    uv run bench/open_pages.py HEADLINES.jsonl

The file is piped in, over and over, as fast as the miner takes it. A page is its stream of events.
"""

import http.client
import selectors
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import eventually, free_port, get, metric, running

PAGES = 200
SECONDS = 10
ROUNDS = 2


def feed(pipe, data):
    with suppress(OSError, ValueError):
        while True:
            pipe.write(data)


def read_pages(port, count, done):
    with selectors.DefaultSelector() as pages:
        for _ in range(count):
            page = socket.create_connection(("127.0.0.1", port))
            page.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            pages.register(page, selectors.EVENT_READ)
        while not done.is_set():
            for key, _ in pages.select(0.1):
                key.fileobj.recv(1 << 20)
        for key in pages.get_map().values():
            key.fileobj.close()


def measure(port, pages, latencies):
    done = threading.Event()
    reader = threading.Thread(target=read_pages, args=(port, pages, done))
    reader.start()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    time.sleep(1)
    before, start = metric(port, "documents_total"), time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        for path, times in latencies.items():
            asked = time.perf_counter()
            connection.request("GET", path)
            connection.getresponse().read()
            times.append(time.perf_counter() - asked)
        time.sleep(0.05)
    rate = (metric(port, "documents_total") - before) / (time.perf_counter() - start)
    done.set()
    reader.join()
    return rate


def main():
    port, data = free_port(), Path(sys.argv[1]).read_bytes()
    options = (
        "--input",
        "-",
        "--window",
        "20s",
        "--recent",
        "2s",
        "--keep-copies",
        "--listen",
        f"127.0.0.1:{port}",
    )
    with running("run", *options, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as miner:
        threading.Thread(target=feed, args=(miner.stdin, data), daemon=True).start()
        eventually(lambda: get(port, "/readyz")[0] == 200)
        time.sleep(20)  # until the window is full
        rates, latencies = (
            {0: [], PAGES: []},
            {count: {"/api/snapshot": [], "/metrics": []} for count in (0, PAGES)},
        )
        for count in [0, PAGES, PAGES, 0] * ROUNDS:
            rates[count].append(measure(port, count, latencies[count]))
    for count, each in rates.items():
        slowest = {
            path: f"{1000 * np.quantile(times, 0.99):.0f} ms" for path, times in latencies[count].items()
        }
        print(f"{count} pages: {np.mean(each):,.0f} documents/s; 99th percentile {slowest}")


if __name__ == "__main__":
    main()
