"""`run` and `demo`: make sources and sinks from their addresses, and start the runner."""

import logging
import os
import re
import signal
import sys
import tempfile
import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from phrasetide.brokers.topic import Topic, is_kafka
from phrasetide.cli.console import masking_messages, progress_bar
from phrasetide.engine.engine import Engine
from phrasetide.engine.memory import BESIDE_FOR_TAGGING
from phrasetide.service.monitor import Monitor
from phrasetide.service.runner import Runner
from phrasetide.service.schedule import DEFAULT_EVERY
from phrasetide.service.stored.loading import lent_settings
from phrasetide.settings import Settings, milliseconds
from phrasetide.sinks.file import FileSink, StandardOutput
from phrasetide.sinks.protocol import Sink
from phrasetide.sources.documents import Fields
from phrasetide.sources.files.folder_source import FolderSource
from phrasetide.sources.files.pipe import PipeSource
from phrasetide.sources.files.source import FileSource
from phrasetide.sources.formats.feed_items import SNIFFED, is_opml
from phrasetide.sources.protocol import Source
from phrasetide.state.checkpoint.store import Store
from phrasetide.support.addresses import is_address, without_path
from phrasetide.support.errors import OutputError, SettingsError
from phrasetide.support.files.text import explained
from phrasetide.support.zones import Zones, keys_of

log = logging.getLogger(__name__)

_FEED = re.compile("feed:(//|https?://)", re.IGNORECASE)
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")


def run_inputs(
    *,
    input: Sequence[str],
    state: str | None,
    default_state: str,
    given: Collection[str],
    start: str,
    group: str,
    poll: str | None,
    encoding: str | None,
    **rest: Any,
) -> None:
    """Check the addresses of `run`'s inputs and outputs, and run on them. `given` names the options that were set."""
    feeds = [address for address in input if _is_web(address) or _FEED.match(address) or _is_opml(address)]
    others = {_identity(address, "--input"): address for address in input if address not in feeds}
    _check_distinct(list(others), rest["output"], rest["events"], rest["tagged"])
    _check_zones(Zones(rest["time_zone"]), input, bool(feeds))
    interval, until_end = milliseconds(poll, "--poll") if poll else None, rest["until_end"]

    def make_source(address: str, fields: Fields, settings: Settings) -> Source:
        if is_kafka(address):
            from phrasetide.sources.kafka.source import KafkaSource

            back = {"window": settings.window_ms, "earliest": None, "latest": 0}[start]
            return KafkaSource(
                Topic.parse(address),
                fields,
                rest["kafka"],
                group=group,
                start_ms=back,
                until_end=until_end,
                memory=settings.memory_bytes,
            )
        if address == "-" or Path(address).is_fifo() or Path(address).is_char_device():
            return PipeSource(address, fields, encoding)
        if Path(address).is_dir():
            return FolderSource(Path(address), fields, encoding, follow=not until_end)
        return FileSource(
            Path(address), fields, encoding, window=settings.window_ms, follow=not until_end, inputs=others
        )

    def make_sources(new_fields: Callable[[str], Fields], settings: Settings) -> list[Source]:
        sources = [make_source(address, new_fields(key), settings) for key, address in others.items()]
        if feeds:
            from phrasetide.sources.feeds.source import FeedSource

            sources.append(
                FeedSource(
                    feeds, interval, until_end=until_end, zones=settings.zones, date_order=settings.date_order
                )
            )
        return sources

    is_live = feeds or any(map(is_kafka, others))
    state = state or (default_state if is_live else None)
    _check_outside(others, [*rest["output"], *rest["events"], *rest["tagged"], *filter(None, [state])])
    # A miner's defaults differ from ours, and our window would cut its documents short for good.
    lent = lent_settings(Path(state), given) if state else {}
    if lent:
        log.info("%s was saved from Python, so its stored settings apply where no option is given", state)
    _run(make_sources, state=state, **rest | lent)


def run_demo(no_browser: bool, recent: str | None, **arguments: Any) -> None:
    from phrasetide.sources.demo import DemoSource

    log.info("this feed is synthetic; press Ctrl-C to stop")
    # With no desktop, Python would start a text browser over our own table.
    has_desktop = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    opens = bool(has_desktop) and sys.stdout.isatty() and not no_browser and not arguments["until_end"]
    recent = recent or ("5m" if arguments["window"] == "1h" else None)
    _run(
        lambda *_: [DemoSource(arguments["until_end"])],
        synthetic=True,
        opens_browser=opens,
        recent=recent,
        **arguments,
    )


def _check_distinct(
    inputs: list[str], outputs: Sequence[str], events: Sequence[str], tagged: Sequence[str]
) -> None:
    """Refuse an address that is both read and written or is written twice, and a topic that is read twice."""
    written = [_identity(address, "--output") for address in dict.fromkeys(outputs)]
    written += [_identity(address, "--events") for address in dict.fromkeys(events) if not _is_web(address)]
    written += [_identity(address, "--tagged") for address in dict.fromkeys(tagged)]
    uses = Counter(inputs + written)
    if clash := next((address for address, count in uses.items() if count > 1 and address != "-"), None):
        raise SettingsError(f"{clash} is both an input and an output, or two outputs; give each its own")
    topics = [Topic.parse(address).name for address in inputs if is_kafka(address)]
    if len(set(topics)) < len(topics):
        raise SettingsError(
            "two inputs name the same topic; list its brokers in one, as kafka://a:9092,b:9092/topic"
        )


def _check_outside(inputs: Collection[str], written: Sequence[str]) -> None:
    """Refuse to write into a folder that is an input, since the run would read its own files."""
    for address in written:
        if address != "-" and not is_address(address):
            for folder in filter(inputs.__contains__, map(str, Path(address, "file").resolve().parents)):
                if Path(folder).is_dir():
                    raise SettingsError(f"{address} is in the input {folder}; write it to another folder")


def _check_zones(zones: Zones, inputs: Sequence[str], has_feeds: bool) -> None:
    """Refuse a `--time-zone` for an input that is not there.

    With feeds it only warns, since a list of feeds may name any host, and a URL may turn out to be a list.
    """
    if not zones.own.keys() - {key for address in inputs for key in keys_of(address)}:
        return
    problem = "--time-zone INPUT=NAME names an input that is not there; write it as in --input, or give a feed's host"
    if not has_feeds:
        raise SettingsError(problem)
    if not any(_is_opml(address) or "opml" in address.lower() for address in inputs):
        log.warning("%s", problem)


def _is_opml(address: str) -> bool:
    if is_address(address) or not Path(address).is_file():
        return False
    with explained(address), Path(address).open("rb") as file:
        return is_opml(file.read(SNIFFED))


def _run(
    make_sources: Callable[[Callable[[str], Fields], Settings], list[Source]],
    *,
    synthetic: bool = False,
    opens_browser: bool = False,
    state: str | None,
    output: Sequence[str],
    events: Sequence[str],
    kafka: dict[str, Any],
    listen: str,
    no_listen: bool,
    token: str | None,
    public: bool,
    allow_host: Sequence[str],
    every: str | None,
    top: int,
    until_end: bool,
    tagged: Sequence[str] = (),
    train: Sequence[str] = (),
    **options: Any,
) -> None:
    """Put a run together, and run it. `options` are the settings and the workers."""
    stopping = _stop_on_signals()
    every_ms = milliseconds(every, "--every") if every else None
    address = None if no_listen else _host_and_port(listen)
    if address and token == "":  # as from a secret that failed to load
        raise SettingsError(
            "the token is empty; set PHRASETIDE_TOKEN or the config file's token, or remove it"
        )
    placement = {name: options.pop(name) for name in ("workers", "ray_address") if name in options}
    settings = Settings(**options)
    monitor = Monitor(settings, every_ms or DEFAULT_EVERY)
    with ExitStack() as stack:
        if address:  # before the engine, which may have kernels to compile
            from phrasetide.web import server

            access = server.Access(token, public, allow_host)
            listener = stack.enter_context(server.listen(*address, access))
            url = stack.enter_context(server.serving(monitor, listener, access, synthetic=synthetic))
            if opens_browser:
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        engine = Engine(settings, spared=BESIDE_FOR_TAGGING * bool(tagged), **placement)
        stack.enter_context(masking_messages(engine.lists.masked))
        folder = state or stack.enter_context(tempfile.TemporaryDirectory(prefix="phrasetide-"))
        store = stack.enter_context(closing(Store(Path(folder))))
        if not output and "-" not in tagged and sys.stdout.isatty():
            sinks = [_live_table("A synthetic feed" if synthetic else None)]
        else:
            sinks = _make_sinks(output or ([] if "-" in tagged else ["-"]), kafka, "--output")
        keyphrases = None
        if tagged:
            from phrasetide.cli.keyphrases import KeyphraseOptions
            from phrasetide.service.tagging import KeyphraseOutput

            finder = KeyphraseOptions(None, settings.text_field, train=train).new_finder(engine)
            tag_sinks = _make_sinks(tagged, kafka, "--tagged")
            keyphrases = KeyphraseOutput(finder, tag_sinks, stopping, waits_for_ever=not until_end)
        runner = Runner(
            engine,
            store,
            lambda fields: make_sources(fields, settings),
            sinks,
            _make_sinks(events, kafka, "--events"),
            stopping,
            every=every_ms,
            top=top,
            keyphrases=keyphrases,
            monitor=monitor,
        )
        shares_terminal = sys.stdout.isatty() and (not output or "-" in output)
        try:
            runner.run(stack.enter_context(progress_bar(enabled=not shares_terminal)))
        except (OutputError, BrokenPipeError) as error:
            if not (waiting := runner.publisher.outbox.waiting):
                raise
            cause = error if isinstance(error, OutputError) else "the reader of standard output has gone"
            fate = f"are kept in {state} for the next run" if state else "are lost, since there is no --state"
            raise OutputError(f"{cause}; the undelivered events ({waiting:,}) {fate}") from None


def _identity(address: str, option: str) -> str:
    """Check an address, and give the form in which two spellings of it are equal."""
    if is_kafka(address):
        return str(Topic.parse(address))
    web = ", http(s)://host/path" if option in ("--input", "--events") else ""
    advice = f"give -, a file{web} or kafka://host:port/topic"
    if scheme := _URL.match(address):
        raise SettingsError(f"{option} does not take {scheme[1]}:// addresses; {advice}")
    if is_address(address):
        raise SettingsError(
            f"{option} {without_path(address)} is neither a file nor a well-formed URL; {advice}"
        )
    return address if address == "-" else str(Path(address).resolve())


def _is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def _make_sinks(addresses: Sequence[str], kafka: dict[str, Any], option: str) -> list[Sink]:
    return [_make_sink(address, kafka, option) for address in dict.fromkeys(addresses)]


def _make_sink(address: str, kafka: dict[str, Any], option: str) -> Sink:
    if option == "--events" and _is_web(address):
        from phrasetide.sinks.webhook import WebhookSink

        return WebhookSink(address)
    _identity(address, option)
    if is_kafka(address):
        from phrasetide.sinks.kafka import KafkaSink, event_key, snapshot_key, tagged_key

        keys = {"--output": snapshot_key, "--events": event_key, "--tagged": tagged_key}
        return KafkaSink(Topic.parse(address), kafka, keys[option])
    # Only a snapshot is kept once it is sent, so the others must be on the disk by then.
    return StandardOutput() if address == "-" else FileSink(Path(address), durable=option != "--output")


def _live_table(title: str | None) -> Sink:
    from phrasetide.sinks.terminal import LiveTable

    return LiveTable(title)


def _host_and_port(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise SettingsError(f"--listen is {listen!r}; write HOST:PORT, such as 127.0.0.1:8377")
    return host.strip("[]") or "127.0.0.1", int(port)


def _stop_on_signals() -> threading.Event:
    """Return an event that a signal sets, to ask for a checkpoint and a clean exit.

    A second signal kills the process, which loses nothing.
    """
    stopping = threading.Event()

    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    # A terminal that closes may send this twice. Under nohup it stays ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: stopping.set())
    return stopping
