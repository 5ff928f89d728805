"""Answers as styled text. Names are never read as markup, and never reach the terminal as control codes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.text import Text

from kgrl.evidence.records import (
    Completion,
    Decision,
    Evidence,
    Fact,
    Reply,
    Rule,
    Step,
    Suspect,
    Unanswered,
    UnansweredQuestion,
    Verdict,
)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # with those that reorder text
_COLOURS = {"for": "green", "against": "red"}


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def render(answer: Verdict | Completion | Reply | Decision | Unanswered | UnansweredQuestion) -> Text:
    if isinstance(answer, Unanswered | UnansweredQuestion):
        asked = f"{answer.head} {answer.relation} {answer.tail}" if isinstance(answer, Unanswered) else answer.query
        return Text.assemble((printable(asked), "bold"), "\n", (printable(answer.error), "yellow"))
    if isinstance(answer, Reply | Decision):
        return Text("\n").join(_reply(answer) if isinstance(answer, Reply) else _decision(answer))
    return Text("\n").join(_verdict(answer) if isinstance(answer, Verdict) else _completion(answer))


def render_rules(rules: Iterable[Rule]) -> Text:
    lines = []
    for (id_, label), listed in groupby(rules, lambda rule: (rule.relation, rule.relation_label)):
        lines += [Text(), Text.assemble("X ", _name(label, id_), " Y", style="bold")]
        lines.append(Text("  weight    support  confidence  rule, and an example", "dim"))
        for rule in listed:
            figures = f"  {rule.weight:+6.2f}  {f'{rule.support}/{rule.facts}':>9}  {rule.confidence:10.2f}  "
            lines += [Text(figures + printable(rule.rule)), Text.assemble(" " * len(figures), _path(rule.example))]
    return Text("\n").join(lines[1:])


def _verdict(answer: Verdict) -> Iterator[Text]:
    yield _fact(answer)
    yield Text.assemble(
        ("TRUE", "bold green") if answer.verdict else ("FALSE", "bold red"),
        f"  probability {answer.probability:.2f}",
        (f" if {100 * answer.false_share:g}% of such facts are false", "dim"),
        (f"  (in the graph{', and judged without itself' * answer.hidden})" if answer.known else "", "dim"),
    )
    if isinstance(answer, Suspect) and answer.row:
        yield Text(printable(f"Row {answer.row} of {answer.file}"), "dim")
    if isinstance(answer, Suspect) and (better := answer.likelier):
        yield Text.assemble("Likelier: ", _name(better.label, better.answer), f"  probability {better.probability:.2f}")
        yield from [_evidence(each) for each in better.evidence if each.side == "for"][:1]
    for side, colour in _COLOURS.items():
        yield from (Text(), Text(side.capitalize(), f"bold {colour}"))
        yield from [_evidence(each) for each in answer.evidence if each.side == side] or [Text("  no path", "dim")]
    if answer.prior is not None:
        yield Text()
        parts = {
            "before any argument": answer.prior,
            "all else": answer.remainder,
            "in all, as log-odds": answer.log_odds,
        }
        yield from (Text(f"  {value:+z6.2f}  {name}", "dim") for name, value in parts.items())


def _completion(completion: Completion) -> Iterator[Text]:
    yield _fact(completion.query)
    if completion.note:
        yield Text(completion.note, "yellow")
    for answer in completion.answers:
        yield Text.assemble(f"{answer.probability:.3f}  ", _name(answer.label, answer.answer), style="bold")
        yield from (Text.assemble("     ", _evidence(each)) for each in answer.evidence)


def _reply(reply: Reply) -> Iterator[Text]:
    yield Text(printable(reply.query), "bold")
    topic = reply.topic
    yield Text.assemble("About ", _name(topic.label, topic.entity), (f"  probability {topic.probability:.2f}", "dim"))
    if reply.note:
        yield Text(reply.note, "yellow")
    for answer in reply.answers:
        yield Text.assemble(f"{answer.probability:.3f}  ", _name(answer.label, answer.answer), style="bold")
        yield from (Text.assemble("       ", _path(each.path)) for each in answer.evidence)


def _decision(decision: Decision) -> Iterator[Text]:
    yield Text(printable(decision.query), "bold")
    for choice in decision.answers:
        yield Text(f"{choice.probability:.3f}  {printable(choice.answer)}", "bold")
        if choice.note:
            yield Text(f"       {choice.note}", "dim")
        for pair in choice.pairs:
            names = _name(pair.question_label, pair.question), " ~ ", _name(pair.choice_label, pair.choice)
            yield Text.assemble(f"       {pair.weight:4.0%}  ", *names)
            for each in choice.evidence:
                if (each.path[0].start[0], each.path[-1].end[0]) == (pair.question, pair.choice):
                    yield Text.assemble((f"             {each.weight:4.0%}  ", "dim"), _path(each.path))


def _fact(fact: Fact) -> Text:
    names = (fact.head_label, fact.head), (fact.relation_label, fact.relation), (fact.tail_label, fact.tail)
    return Text(" ", "bold").join(_name(*name) for name in names)


def _evidence(evidence: Evidence) -> Text:
    return Text.assemble(f"  {evidence.weight:+6.2f}  ", _reason(evidence))


def reason_text(evidence: Evidence) -> str:
    """With labels alone."""
    return _reason(evidence, ids=False).plain


def _reason(evidence: Evidence, ids: bool = True) -> Text:
    note = printable(evidence.note or "")
    return Text.assemble(_path(evidence.path, ids), note and f", {note}") if evidence.path else Text(note)


def _path(steps: Sequence[Step], ids: bool = True) -> Text:
    line = Text(printable(steps[0].start[1]))
    for step in steps:
        relation = printable(step.relation_label)
        line.append(f" -{relation}-> " if step.forward else f" <-{relation}- ", "cyan")
        line.append(_name(step.end[1], step.end[0 if ids else 1]))
    return line


def _name(label: str, id_: str) -> Text:
    return Text.assemble(printable(label), (f" [{printable(id_)}]" if id_ != label else "", "dim"))
