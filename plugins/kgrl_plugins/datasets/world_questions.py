"""Questions about `world`, generated from templates."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from kgrl.data.building import Row
from kgrl.data.questions import QuestionRow

NOTE = "The questions of `world` are generated from templates."

# A question is a phrase for some countries, set in a question about them. `~` marks a relation walked backwards.
_COUNTRIES = {
    "": ["{}"],
    "borders": ["the neighbours of {}", "the countries that border {}", "countries next to {}"],
    "city_in": ["the country that {} is in", "the country of the city {}", "the country where {} lies"],
    "~capital": ["the country whose capital is {}", "the country where {} is the capital"],
    "~currency": ["the countries that use the {}", "countries whose currency is the {}"],
    "~language": ["the countries that speak {}", "countries where {} is spoken"],
    "city_in borders": ["the neighbours of the country that {} is in", "countries that border the country of {}"],
    "currency ~currency": ["the countries that share a currency with {}", "countries with the same money as {}"],
}
_ASKING = {
    "": ["name {}", "what are {}", "which is {}"],
    "borders": ["which countries border {}", "what lies next to {}", "who are the neighbours of {}"],
    "capital": ["what is the capital of {}", "which city is the capital of {}", "name the capitals of {}"],
    "continent": ["which continent is {} in", "on what continent is {}", "what is the continent of {}"],
    "currency": ["which currency is used in {}", "what is the currency of {}", "what money do they use in {}"],
    "language": ["which languages are spoken in {}", "what do people speak in {}", "what is the language of {}"],
    "~city_in": ["which cities are in {}", "name the large cities of {}", "what are the cities of {}"],
}
_PLAINER = {
    "city_in": ["which country is {} in", "where is {}", "in what country is {}"],
    "~capital": ["which country has the capital {}", "{} is the capital of which country"],
    "~capital currency": ["which currency is used where {} is the capital"],
    "~capital language": ["which languages are spoken where {} is the capital"],
    "~continent": ["which countries are in {}", "name the countries of {}"],
    "~currency": ["which countries use the {}", "where is the {} used"],
    "~language": ["which countries speak {}", "where is {} spoken"],
}
_TOPICS = 40  # for each kind of question


def generate(facts: Sequence[Row]) -> Iterator[QuestionRow]:
    """The answers are all that a template's relations reach without passing the topic entity again."""
    links: dict[str, dict[str, set[str]]] = {}
    for head, relation, tail, *_ in facts:
        links.setdefault(relation, {}).setdefault(head, set()).add(tail)
        links.setdefault(f"~{relation}", {}).setdefault(tail, set()).add(head)
    kinds = [
        (f"{inner} {outer}", [asking.format(phrase) for asking in askings for phrase in phrases])
        for inner, phrases in _COUNTRIES.items()
        for outer, askings in _ASKING.items()
        if inner or outer
    ]
    for number, (route, templates) in enumerate([*kinds, *_PLAINER.items()]):
        relations = route.split()
        topics = sorted(links[relations[0]])
        stride = -(-len(topics) // _TOPICS)
        for topic, template in zip(topics[number % stride :: stride], cycle(templates)):
            reached = {topic}
            for relation in relations:
                reached = {there for here in reached for there in links[relation].get(here, ())} - {topic}
            if reached:
                yield QuestionRow(template.format(f"[{topic}]"), sorted(reached), "world", number)
