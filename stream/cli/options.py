"""Options that several commands share. Each is also a variable and a key of the config file."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from phrasetide.settings import DATE_ORDERS, MAX_WORDS, METHODS, SCORERS, SEGMENTERS, Settings
from phrasetide.support.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]

PREFIX = "PHRASETIDE_"
_KAFKA_PREFIX = f"{PREFIX}KAFKA_"


def option(name: str, **details: Any) -> Decorator[Any]:
    """Make a click option that is also read from a PHRASETIDE_* variable."""
    variable = PREFIX + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_default=details.pop("show_default", True), **details)


def together(*decorators: Decorator[Any]) -> Decorator[Any]:
    """Join decorators into one, which lists their options in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _load_config(context: click.Context, _parameter: click.Parameter, path: str | None) -> None:
    """Make the file's keys the defaults, so that flags and variables win over them."""
    table = _read_toml(path) if path else {}
    kafka = table.pop("kafka", {})
    if not isinstance(kafka, dict):
        raise click.UsageError(f"{path}: kafka must be a table; put its options under a line [kafka]")
    variables = {
        name.removeprefix(_KAFKA_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_KAFKA_PREFIX)
    }
    context.meta["kafka"] = kafka | variables
    # A secret, and so never a flag.
    token = os.environ.get(f"{PREFIX}TOKEN", table.pop("token", None))
    context.meta["token"] = None if token is None else str(token).strip()

    group = context.find_root().command
    assert isinstance(group, click.Group)
    known = {
        each.name: each
        for command in (*group.commands.values(), context.command)
        for each in command.params
        if isinstance(each, click.Option)
    }
    context.default_map = {}
    for name, value in table.items():
        if name not in known:
            raise click.UsageError(
                f"{path}: {name!r} is not an option; see `phrasetide {context.info_name} --help`"
            )
        values = value if isinstance(value, list) else [value]
        if any(isinstance(each, dict | list) for each in values) or (
            len(values) != 1 and not known[name].multiple
        ):
            raise click.UsageError(f"{path}: {name!r} takes a single value")
        context.default_map[name] = list(map(str, values)) if known[name].multiple else str(values[0])


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib

    from phrasetide.support.files.text import read_list
    from phrasetide.support.limits import MAX_CONFIG_BYTES

    try:
        table = tomllib.loads("\n".join(read_list(path, MAX_CONFIG_BYTES)))
    except InputError as error:
        raise click.UsageError(f"--config: {error}") from error
    except (ValueError, RecursionError) as error:
        raise click.UsageError(
            f"{path} is not TOML ({error}); put text in straight double quotes, and a path with \\ in single ones"
        ) from error
    options = {
        re.sub(r"[\s-]+", "_", key.strip().lower().removeprefix("--")): value for key, value in table.items()
    }
    if len(options) < len(table):
        raise click.UsageError(f"{path} sets an option twice, in two spellings; keep one")
    return options


class _Listed(click.types.StringParamType):
    """A repeatable option. Its variable has one value a line, since paths hold spaces and Kafka addresses commas."""

    envvar_list_splitter = "\n"


LISTED = _Listed()

config = option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="A TOML file of options.",
)
top = option("--top", type=click.IntRange(1), default=50, metavar="N", help="How many phrases to show.")
output_format = option(
    "--format", type=click.Choice(["table", "json", "csv"], case_sensitive=False), default="table"
)
reading = together(
    option(
        "--text-field", metavar="PATH", help="The text's field, as a dotted path.", show_default="detected"
    ),
    option("--time-field", metavar="PATH", help="The time's field.", show_default="detected"),
    option(
        "--time-zone",
        type=LISTED,
        multiple=True,
        metavar="[INPUT=]NAME",
        help="The zone of times that name none, such as Asia/Shanghai. Repeatable, for single inputs.",
        show_default="UTC",
    ),
    option(
        "--date-order",
        type=click.Choice(DATE_ORDERS, case_sensitive=False),
        help="The order of day, month and year in dates such as 3/11/2027.",
        show_default="from the other dates",
    ),
    option("--author-field", metavar="PATH", help="The author's field.", show_default="detected"),
    option("--encoding", metavar="NAME", help="The encoding of input files.", show_default="detected"),
    option("--segmenter", type=click.Choice(SEGMENTERS), default=SEGMENTERS[0], help="What cuts Chinese."),
    option("--user-dict", metavar="FILE", help="More Chinese words, in jieba's format."),
)
ranking = together(
    option(
        "--min-count",
        type=int,
        metavar="N",
        help="Fewest occurrences.",
        show_default="grows with the window, from 3",
    ),
    option(
        "--min-words",
        type=int,
        metavar="N",
        help="Fewest words.",
        show_default="2, or a name, or a long Chinese word",
    ),
    option("--max-words", type=int, default=6, metavar="N", help=f"Most words, up to {MAX_WORDS}."),
    option("--min-pmi", type=float, default=3.0, metavar="X", help="Lowest PMI of a phrase."),
    option(
        "--scorer", type=click.Choice(SCORERS), default=SCORERS[0], help="Ours, or the paper's on raw values."
    ),
    option(
        "--kb",
        type=LISTED,
        multiple=True,
        metavar="FILE",
        help="Known phrases: a list, or a file from `kb`. Repeatable.",
        show_default="built in",
    ),
    option("--memory", default=Settings.memory, metavar="SIZE", help="The most that the process may use."),
    option("--keep-copies", is_flag=True, help="Count every repeat of a text, and boilerplate too."),
)
workers = together(
    option(
        "--workers", type=int, default=1, metavar="N", help="Share the work among so many processes, on Ray."
    ),
    option("--ray-address", metavar="HOST:PORT", help="A Ray cluster to join.", show_default="a local one"),
)
block = option("--block", metavar="FILE", help="Phrases never to show, one a line.")
lists = together(
    block,
    option("--alias", metavar="FILE", help="Phrases to show as one: name = other, another."),
)
publishing = together(
    option("--watch", metavar="FILE", help="Phrases always to report, one a line."),
    option(
        "--events",
        type=LISTED,
        multiple=True,
        metavar="X",
        help="Where stories' events go: as --output, or a webhook's URL.",
    ),
    option(
        "--output",
        type=LISTED,
        multiple=True,
        metavar="X",
        help="-, a file or kafka://host:port/topic. Repeatable.",
        show_default="a live table on a terminal, else -",
    ),
    option("--until-end", is_flag=True, help="Stop once the input is caught up."),
    option("--listen", default="127.0.0.1:8377", metavar="HOST:PORT", help="Where to serve HTTP."),
    option("--no-listen", is_flag=True, help="Serve nothing."),
    option("--public", is_flag=True, help="Serve beyond loopback with no PHRASETIDE_TOKEN."),
    option(
        "--allow-host",
        type=LISTED,
        multiple=True,
        metavar="NAME",
        help="Answer to this Host too. Repeatable.",
    ),
)
method = option("--method", type=click.Choice(METHODS), default=METHODS[0], help="How to find keyphrases.")
train = option(
    "--train",
    type=LISTED,
    multiple=True,
    metavar="FILE",
    help="Documents with `keyphrases` to learn from. Repeatable.",
)
learning = together(
    train,
    option(
        "--vectors",
        metavar="FILE",
        help="Word vectors for den-idf and cnkprank.",
        show_default="trained on the input",
    ),
    option(
        "--encoder",
        metavar="NAME",
        help="A BERT model or its folder, for cnkprank.",
        show_default="one for each language",
    ),
)
domain_field = option(
    "--domain-field",
    metavar="PATH",
    help="The field that names a document's domain.",
    show_default="its file",
)


def files(command: Callable[..., None]) -> Any:
    """Give a command its files and folders of documents, each marked as a `WholeFile` under --whole-files."""

    @click.argument("files", nargs=-1, required=True, metavar="FILE...")
    @option("--whole-files", is_flag=True, help="Take each file as one document.")
    @wraps(command)
    def with_files(files: tuple[str, ...], whole_files: bool, **arguments: Any) -> None:
        from phrasetide.sources.files.folder import WholeFile

        command(tuple(map(WholeFile, files)) if whole_files else files, **arguments)

    return with_files


def timing(window: str, every: str | None) -> Decorator[Any]:
    """Make the options of a run's durations, with these defaults."""
    return together(
        option(
            "--window",
            default=window,
            metavar="TIME",
            help="How far back to count: 90s, 10m, 24h, 28d or all.",
        ),
        option("--recent", metavar="TIME", help="The recent span.", show_default="1h"),
        option(
            "--every",
            default=every,
            metavar="TIME",
            help="Time between snapshots.",
            show_default=every or "10s; longer for a file",
        ),
    )
