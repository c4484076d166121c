"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

from typing import Any

import click

from phrasetide.cli import options
from phrasetide.settings import TAGGED_PHRASES

DEFAULT_STATE = "phrasetide-state"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="phrasetide")
def commands() -> None:
    """Mine quality phrases from English and Chinese feeds.

    Every option is also a PHRASETIDE_* variable, and a key of --config FILE.toml.
    """


@commands.command()
@options.files
@options.option(
    "--annotate",
    is_flag=True,
    help=f"Print the documents with the best {TAGGED_PHRASES} phrases (or --top) marked.",
)
@options.together(
    options.output_format,
    options.top,
    options.ranking,
    options.workers,
    options.lists,
    options.reading,
    options.config,
)
def mine(
    files: tuple[str, ...], annotate: bool, format: str, top: int, encoding: str | None, **settings: Any
) -> None:
    """Rank the phrases of files and folders (- is standard input)."""
    if annotate:
        from phrasetide.cli.annotate import annotate_files

        chosen = click.get_current_context().get_parameter_source("top") != click.core.ParameterSource.DEFAULT
        annotate_files(files, encoding, format, top if chosen else TAGGED_PHRASES, settings)
    else:
        from phrasetide.cli.mine import mine_files
        from phrasetide.cli.show import show

        show(mine_files(files, encoding, top, settings), format)


@commands.command()
@options.option(
    "--input",
    type=options.LISTED,
    multiple=True,
    required=True,
    metavar="X",
    help="A file, a folder, -, kafka://host:port/topic, a feed's URL or an OPML file. Repeatable.",
)
@options.option(
    "--state",
    metavar="DIR",
    help="Where to keep checkpoints.",
    show_default=f"./{DEFAULT_STATE} for Kafka and feeds, else temporary",
)
@options.option(
    "--start",
    type=click.Choice(["window", "earliest", "latest"]),
    default="window",
    help="Where to begin a new topic.",
)
@options.option(
    "--poll", metavar="TIME", help="Time between polls of a feed.", show_default="5m, or as the feed asks"
)
@options.option(
    "--group", default="phrasetide", metavar="NAME", help="The consumer group that shows the lag."
)
@options.option(
    "--tagged",
    type=options.LISTED,
    multiple=True,
    metavar="X",
    help="Where each document's keyphrases go: as --output.",
)
@options.together(
    options.train,
    options.publishing,
    options.timing("24h", None),
    options.top,
    options.ranking,
    options.workers,
    options.lists,
    options.reading,
    options.config,
)
def run(**arguments: Any) -> None:
    """Consume a stream, keep state, and publish snapshots."""
    from phrasetide.cli.run import run_inputs

    source_of = click.get_current_context().get_parameter_source
    given = {name for name in arguments if source_of(name) != click.core.ParameterSource.DEFAULT}
    run_inputs(**_secrets(), default_state=DEFAULT_STATE, given=given, **arguments)


@commands.command()
@options.option("--state", metavar="DIR", help="Where to keep checkpoints.", show_default="temporary")
@options.option("--no-browser", is_flag=True, help="Do not open the dashboard.")
@options.together(
    options.publishing,
    options.timing("1h", "2s"),
    options.top,
    options.ranking,
    options.lists,
    options.config,
)
def demo(**arguments: Any) -> None:
    """Run on a synthetic English and Chinese feed."""
    from phrasetide.cli.run import run_demo

    run_demo(**_secrets(), **arguments)


@commands.command()
@options.option("--state", metavar="DIR", default=DEFAULT_STATE, help="The state of a `run`.")
@options.option("--rejects", is_flag=True, help="List the last records that were rejected instead.")
@options.together(options.top, options.output_format, options.config)
def top(state: str, rejects: bool, top: int, format: str) -> None:
    """Show the current snapshot, during a run or after it."""
    from phrasetide.cli.show import show, show_rejects, stored_snapshot

    if rejects:
        show_rejects(state, format)
    else:
        show(stored_snapshot(state, top), format)


@commands.command()
@click.argument("words", nargs=-1, required=True, metavar="PHRASE")
@options.option("--state", metavar="DIR", default=DEFAULT_STATE, help="The state of a `run`.")
@options.together(options.output_format, options.config)
def explain(words: tuple[str, ...], state: str, format: str) -> None:
    """Say why a phrase is where it is, or which rule dropped it."""
    from phrasetide.cli.explain import explain_phrase

    explain_phrase(" ".join(words), state, format)


@commands.command()
@click.argument(
    "action", type=click.Choice(["show", "verify", "backup"]), default="show", metavar="[show|verify|backup]"
)
@click.argument("destination", required=False, metavar="[DEST]")
@options.option("--state", metavar="DIR", default=DEFAULT_STATE, help="The state of a `run`.")
@options.together(options.output_format, options.config)
def state(action: str, destination: str | None, state: str, format: str) -> None:
    """Inspect, verify or back up a state, during a run or after it."""
    if (action == "backup") != bool(destination):
        raise click.UsageError(
            "backup takes a new folder, and the others take none; name the state with --state"
        )
    from phrasetide.cli.state import report_state

    report_state(action, state, destination, format)


@commands.command()
@options.files
@options.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="How many phrases for each document.",
    show_default="as many as the method's own cut keeps, up to 50",
)
@options.option(
    "--cut", metavar="X", help="Keep the phrases that reach a score, or the mean or mode of the scores."
)
@options.option(
    "--least", type=click.IntRange(1), default=1, metavar="N", help="Keep so many whatever the cut."
)
@options.option(
    "--state",
    metavar="DIR",
    help="Take IDF and phrase quality from this `run`.",
    show_default="from the input",
)
@options.option("--keep-copies", is_flag=True, help="Let boilerplate, such as a footer, give keyphrases.")
@options.together(
    options.method,
    options.learning,
    options.domain_field,
    options.block,
    options.output_format,
    options.reading,
    options.config,
)
def keyphrases(files: tuple[str, ...], **arguments: Any) -> None:
    """Find the keyphrases of each document."""
    from phrasetide.cli.keyphrases import print_keyphrases

    print_keyphrases(files, **arguments)


@commands.command()
@options.files
@options.option(
    "--format",
    type=click.Choice(["table", "json", "csv", "jieba"], case_sensitive=False),
    default="table",
    help="jieba writes a file for --user-dict.",
)
@options.option(
    "--since",
    metavar="TIME",
    help="Only words first seen from then on: a date, a date and time, or a span back from the newest document.",
)
@options.together(options.top, options.domain_field, options.block, options.reading, options.config)
def new_words(files: tuple[str, ...], **arguments: Any) -> None:
    """Find Chinese words that the dictionary lacks."""
    from phrasetide.cli.keyphrases import print_new_words

    print_new_words(files, **arguments)


@commands.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@options.option(
    "--language",
    type=options.LISTED,
    multiple=True,
    metavar="CODE",
    help="Download this Wikipedia's titles. Repeatable.",
)
@options.option(
    "--mirror", default="https://dumps.wikimedia.org", metavar="URL", help="Where to download from."
)
@options.option("--output", default="phrases.kb", metavar="FILE", help="The file to write.")
@options.config
def kb(files: tuple[str, ...], language: tuple[str, ...], mirror: str, output: str) -> None:
    """Build a knowledge base from lists or Wikipedia's titles."""
    from phrasetide.cli.kb import build_knowledge

    build_knowledge(files, language, mirror, output)


@commands.command()
@options.files
@options.option(
    "--gold", is_flag=True, help="Judge the keyphrase methods by the documents' own `keyphrases`."
)
@options.option("--plot", metavar="FILE", help="Draw precision against recall, as .png, .svg or .pdf.")
@options.together(options.learning, options.output_format, options.ranking, options.reading, options.config)
def evaluate(
    files: tuple[str, ...], gold: bool, plot: str | None, format: str, encoding: str | None, **settings: Any
) -> None:
    """Measure precision and recall against a knowledge base or gold keyphrases."""
    learning = {name: settings.pop(name) for name in ("train", "vectors", "encoder")}
    if gold or learning["train"]:
        from phrasetide.cli.keyphrases import print_evaluation

        if plot:
            raise click.UsageError("--plot draws only against a knowledge base; leave it out with --gold")
        names = ("text_field", "time_zone", "date_order", "segmenter", "user_dict")
        reading = {name: settings[name] for name in names}
        print_evaluation(files, format, encoding=encoding, **learning, **reading)
    else:
        from phrasetide.cli.evaluate import evaluate_files

        evaluate_files(files, encoding, format, plot, settings)


def _secrets() -> dict[str, Any]:
    """Give the settings that come only from variables and the config file, and never from a flag."""
    return {name: click.get_current_context().meta[name] for name in ("kafka", "token")}
