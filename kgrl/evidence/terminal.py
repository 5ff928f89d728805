"""Answers as styled text. Names are never read as markup, and never reach the terminal as control codes."""

import re

from rich.text import Text

from kgrl.evidence.records import Evidence, Unanswered, Verdict

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # with those that reorder text
_COLOURS = {"for": "green", "against": "red"}


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def render(answer: Verdict | Unanswered) -> Text:
    if isinstance(answer, Unanswered):
        fact = printable(f"{answer.head} {answer.relation} {answer.tail}")
        return Text.assemble((fact, "bold"), "\n", (printable(answer.error), "yellow"))
    fact_line = Text(" ", "bold").join(
        [
            _name(answer.head_label, answer.head),
            _name(answer.relation_label, answer.relation),
            _name(answer.tail_label, answer.tail),
        ]
    )
    verdict = Text.assemble(
        ("TRUE", "bold green") if answer.verdict else ("FALSE", "bold red"),
        f"  probability {answer.probability:.2f}",
        ("  (in the graph, and judged without itself)" if answer.known else "", "dim"),
    )
    lines = [fact_line, verdict]
    for side, colour in _COLOURS.items():
        arguments = [_argument(evidence) for evidence in answer.evidence if evidence.side == side]
        lines += [
            Text(),
            Text(side.capitalize(), f"bold {colour}"),
            *(arguments or [Text("  no argument", "dim")]),
        ]
    return Text("\n").join(lines)


def _argument(evidence: Evidence) -> Text:
    first = evidence.path[0]
    line = Text(f"  {evidence.weight:+6.2f}  ")
    line.append(printable(first.head_label if first.forward else first.tail_label))
    for step in evidence.path:
        relation = printable(step.relation_label)
        line.append(f" -{relation}-> " if step.forward else f" <-{relation}- ", "cyan")
        line.append(_name(step.tail_label, step.tail) if step.forward else _name(step.head_label, step.head))
    return line


def _name(label: str, id_: str) -> Text:
    return Text.assemble(printable(label), (f" [{printable(id_)}]" if id_ != label else "", "dim"))
