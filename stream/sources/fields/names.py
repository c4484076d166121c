"""The names that exports give to their fields, in English and Chinese."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_MAX_WORDS = 4
"""A longer name is a sentence, such as a survey's question, and its words say nothing of its role."""


@lru_cache(maxsize=4096)
def field_key(name: object) -> str:
    """Reduce a field's name so that it matches in any letter case and spacing: "Created At" is `created_at`."""
    return "".join(char for char in str(name).casefold() if char not in " _-@\t\u00a0\ufeff")


class Names:
    """The names of one role, in order of preference. A name may be a dotted path."""

    def __init__(self, *names: str) -> None:
        self._places: dict[str, list[tuple[int, list[str]]]] = {}
        for rank, name in enumerate(names):
            head, *rest = name.split(".")
            self._places.setdefault(field_key(name), []).append((rank, []))
            if rest:
                self._places.setdefault(field_key(head), []).append((rank, rest))

    def among(self, keys: Iterable[object]) -> list[tuple[object, list[str]]]:
        """Pick the keys that start one of the names, the best first, each with the rest of its path."""
        found = [
            (rank, str(key), key, rest) for key in keys for rank, rest in self._places.get(field_key(key), ())
        ]
        return [each[2:] for each in sorted(found, key=lambda each: each[:2])]

    def __contains__(self, key: object) -> bool:
        return any(not rest for _, rest in self._places.get(field_key(key), ()))


class Hints:
    """Words that tell a field's role when they end its name, as "text" does in `answerText` and 内容 in 回复内容."""

    def __init__(self, words: str) -> None:
        self._words = frozenset(words.split())
        self._chinese = tuple(word for word in self._words if not word.isascii())

    def end(self, key: object) -> bool:
        words = _words_of(key)
        return bool(words) and (words[-1] in self._words or words[-1].endswith(self._chinese))

    def occur_in(self, key: object) -> bool:
        return any(
            word in self._words or any(map(word.__contains__, self._chinese)) for word in _words_of(key)
        )


@lru_cache(maxsize=4096)
def _words_of(key: object) -> list[str]:
    words = [word.lower() for word in _WORD.findall(str(key)[:200])]
    return words if len(words) <= _MAX_WORDS and sum(not char.isascii() for char in str(key)) <= 8 else []


def _compounds(firsts: str, lasts: str) -> list[str]:
    return [first + last for last, first in product(lasts.split(), firsts.split())]


_PLAIN_BODIES = ("text", "content", "body")
_BODIES = (
    *"extended_tweet.full_text note_tweet.text full_text".split(),
    *_PLAIN_BODIES,
    *"selftext text_original text_display".split(),
    *_compounds(
        "article body comment main message news plain post raw review story tweet", "text content body"
    ),
    *_compounds("微博 评论 文章 新闻 帖子 消息 留言 评价 笔记 回答 弹幕 博文", "正文 内容 文本"),
    *"正文 内容 文本 全文 內容 內文 reblog.content".split(),
)
FIRM_TEXT = Names(*_BODIES)
"""The names that only a document has. An API's reply may have a `message` too, and a collection a `description`."""
TEXT = Names(
    *_BODIES,
    *"description review tweet post article 评价 微博 博文 abstract summary 摘要".split(),
    *"message msg comment 评论 留言".split(),  # beside an abstract, these are a status or a remark
    *"excerpt caption snippet 简介 描述 tokens".split(),
)
PLAIN_TEXT = Names(*_PLAIN_BODIES, "description")
"""The names that mean the text whatever they hold. Under the others, such as 评论, a number is a count."""
_HEADLINES = "title headline web_title 标题 標題 文章标题 新闻标题 帖子标题".split()
_SUBJECTS = ("subject", "题目")
HEADLINE = Names(*_HEADLINES)
SUBJECT = Names(*_SUBJECTS)
"""The names that mean a title in a mail, but a category or a question in most other records."""
MAIL = Names("body", "from", "to", "sender", "发件人", "收件人")
TITLE = Names(*_HEADLINES, *_SUBJECTS)
TIME = Names(
    *"time timestamp created_at published published_at pubdate".split(),
    *"date_gmt date_unixtime date".split(),  # beside these two, `date` is a local time with no zone
    *"created_utc created_time create_time creation_date timestamp_ms datetime".split(),
    *"date_published published_date publish_date publish_time publication_date posted_at".split(),
    *"发布时间 发表时间 评论时间 创建时间 发送时间 發布時間 完整日期 发布日期 时间 日期 時間".split(),
)
DAY_AND_CLOCK = (("date", "time"), ("日期", "时间"), ("发布日期", "发布时间"))
AUTHOR = Names(
    *"author author_name author_display_name username screen_name user_name user account".split(),
    *"from sender sender_name 作者 用户昵称 用户名 昵称 用户 发布者 评论者 author_id user_id".split(),
)
ID = Names(*"id id_str guid uri 微博id 评论id".split())
URL = Names(*"html_url web_url url link permalink 链接 网址".split())
SOURCE = Names("source")
KEYPHRASES = Names("keyphrases", "keywords")
RECORD_LISTS = Names(
    *"items data results records entries documents docs hits rows children edges value list feed".split(),
    *"messages chats posts articles stories tweets statuses reviews issues ordered_items".split(),
    *"texts titles headlines weibo 数据 列表".split(),
)
REPLIES = ("comments", "replies")

TEXT_HINTS = Hints("text txt content body message comment review feedback answer 正文 内容 文本 评论 留言")
SUMMARY_HINTS = Hints(
    "description desc summary abstract excerpt snippet paragraph lead lede teaser standfirst subtitle intro "
    "overview synopsis plot story article details notes 摘要 简介 描述 导语"
)
TIME_HINTS = Hints(
    "time timestamp date datetime day created published posted sent ts t dt ctime epoch utc when at "
    "unix unixtime addtime pubtime posttime dateline stamp 时间 日期 時間"
)
LATER_TIMES = Hints(
    "updated modified edited crawl crawled scraped retrieved fetched indexed 更新 修改 采集 爬取"
)
OTHER_TIMES = Hints(
    "birth birthday born dob death died join joined registered registration signup hire hired since founded "
    "established built release released premiere launch air expires expiry expiration due deadline until "
    "duration elapsed spent 生日 出生 注册 入职 成立 上映 上市 发行 生产 截止 到期"
)
"""The words in the names of times that belong to a person or a thing, and not to the text about it."""
LABELS = Hints(
    "id ids uid mid no number count size bytes amount price total phone url uri link path name names tag tags "
    "label labels category categories topic topics type status address location place agent ua alt about bio "
    "signature error copyright license disclaimer "
    "声明 编号 数 量 名 名称 昵称 标签 话题 分类 地址 位置 地点 工具 来源 签名 链接"
)
"""The ends of names whose fields hold neither a body nor a time, whatever their values look like."""
OWNERS = Hints("user author account owner member profile channel guild 用户 作者")
ASIDES = Hints(
    "users authors accounts members profiles contacts participants meta metadata includes entities "
    "embed embeds attachments media card blocks reply errors"
)
"""With `OWNERS`, the words in the names of what a record holds beside its own text, such as its author's profile."""
RELATED = Hints(
    "image photo picture thumbnail category section feed site publisher movie film book product company"
)
"""The words in the names of objects that describe something else, with texts and times of their own."""
POSTS = Hints("post posts messages comments reviews tweets")
BORROWED = Hints("flair quoted retweeted parent")
"""The words in the names of texts that someone else has written."""
