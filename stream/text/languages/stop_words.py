"""The stop words of the languages other than English and Chinese: stopwordsiso's lists, with corrections."""

import re
from functools import cache

from phrasetide.text.languages.scripts import WRITTEN_IN, Script

# Some lists were made by frequency. These words of theirs are names, or the ends of phrases such as "Estados Unidos".
_CONTENT_WORDS = {
    "ar": "اطار اعادة الذاتي الوقت الاول الاولى الثاني الثانية برس زيارة صباح عام عامة عين قوة لقاء للامم مايو "
    "ايار مليار مليون نهاية شرع حرى علق ولي وفي وهم",
    "de": "ag beispiel ende ernst erste ersten gott gross grosse grossen groß große großen großer großes jahr jahre "
    "jahren kleine kleinen mann mensch menschen mittel neue neuen offen ordnung recht rechte rechten sache schluss "
    "suche tag tage tagen tat teil zeit zweite zweiten dritte dritten",
    "es": "acuerdo cuenta día días empleo estado estados fin final general gran grandes horas lugar mayor medio modo "
    "nueva nuevas nuevo nuevos pais poder primer primera sal segunda tiempo total trabajo uso valor verdad",
    "fr": "bas droite effet essai état force haut mine mot naturel naturelle naturelles nouveau nouveaux parole "
    "personne personnes pièce premier première proche retour sujet unique valeur voie",
    "it": "anni anno caso città consiglio forza futuro generale giorni giorno grande gruppo lavoro mesi miliardi "
    "milioni mondo nome nuovi nuovo paese persone posto primo scopo stati stato tempo titolo uomo via vita",
    "ko": "시간 사람 일",
    "pt": "ano anos apoio área bom caminho conselho corrente dia direita estado final geral grande grandes grupo hora "
    "horas local meio meses nível nome nova novas novo novos número obra pessoas poder ponto pontos povo primeira "
    "primeiro sistema tempo trabalho valor verdade viagem",
    "ru": "белый большой вечер взгляд вид вода война вопрос времени время второй главный глаз год года году голова "
    "голос город дверь дело день деньги дом дорога душа жена женщина жизнь земля книга комната конец лет лицо мать "
    "машина место миллионов минута мир мира москва народ новый нога ночь отец первый пол правда процентов путь "
    "работа ребенок россия рука русский свет сила слово случай советский стол сторона страна тысяч улица утро час "
    "часть человек",
}
# What the lists lack: inflections of their own words, and the verbs that report speech, as "said" does.
_MORE_STOP_WORDS = {
    "ar": "الذي عبر لدى منه عنه عنها معه إليه إليها ليس تكون يتم أكد أكدت أوضح أوضحت أضاف أشار أعلن قالت كشف بأن بأنه "
    "كافة ابن تحت فوق داخل",
    "de": "laut",
    "fr": "déjà déclaré selon",
    "ru": "которую которое котором которым которыми этих свои своим своими своем своём своих своему такого такой "
    "таких таким какие каких нашем нашей наших нашего вашего вашей ваших одна одно одном одним одну других другим "
    "стала стало стали станет смогут сможет должна должны из-за из-под ко обо либо ранее якобы согласно является "
    "заявил заявила заявили сообщил сообщила сообщили сообщает сообщают рассказал рассказала рассказали пишет пишут",
}
_ELISIONS = {
    "ca": "d l m n s t",
    "fr": "c d j l m n s t qu jusqu lorsqu puisqu",
    "it": "c d l un all dall dell nell sull quest quell",
}
_SHORT_LIST = 150
"""A list of fewer words than this lacks even the commonest."""
_INFLECTION = re.compile(
    r"(?<=[а-яё]{3})(?:[ая]ми|[ое]го|[ое]му|[аеиоыя][мх]|[аеиоуыюяйь]+)$|^[وبلكا]+(?=\w\w)"
)

GERMAN_DETERMINERS = (
    "der die das den dem des ein eine einen einem einer eines im am zum zur vom beim ins kein keine diese dieser "
    "diesem diesen dieses seine seiner ihre ihrer"
).split()
ELIDING = tuple(_ELISIONS)
"""The languages in which a stop word is joined to the next word by an apostrophe, as in "l'Ukraine"."""
CONNECTORS = "de du des del della di da do dos das la d' l' dell' van بن ابن の 의"
"""The stop words that may stand inside a phrase, as "of" may."""
PARTICLES = (
    "al bin d' da das de del della den der des di do dos du e el l' la las le les los van von y".split()
)
"""The words that stand inside names, which any language quotes."""


@cache
def listed_words(language: str) -> frozenset[str]:
    """Give the words of a language's list as it comes, which are a sign of that language, and its elided forms."""
    from stopwordsiso import stopwords

    words = {word for word in stopwords(language) if word[0].isalpha() and " " not in word}
    words.update(_MORE_STOP_WORDS.get(language, "").split())
    words.update(stem + "'" for stem in _ELISIONS.get(language, "").split())
    if language == "ar":  # "and" is a prefix, and the hamza is often left out
        words |= {alef + word[1:] for word in words if word[0] in "اأإ" for alef in "اأإ"}
        words |= {prefix + word for word in words if word.startswith(("هذ", "ذل", "تلك")) for prefix in "بلف"}
        words |= {"و" + word for word in words}
    return frozenset(
        words | {word.replace("ํา", "ำ") for word in words}
    )  # Thai has two ways to type this vowel


def stop_words(language: str, script: Script) -> set[str]:
    """Give a language's stop words. A short list borrows the shortest words of its script's other lists."""
    words = set(listed_words(language))
    if len(words) < _SHORT_LIST:
        words |= {word for other in WRITTEN_IN[script] for word in listed_words(other) if len(word) <= 2}
    return words - set(_CONTENT_WORDS.get(language, "").split())


def without_inflection(word: str) -> str:
    """Cut the case ending off a Russian word, or the particles off the front of an Arabic one. It may cut too much."""
    return _INFLECTION.sub("", word)
