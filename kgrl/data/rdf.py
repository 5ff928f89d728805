"""What RDF says besides its facts: readable names, and which ends are literals."""

import re
from collections.abc import Iterable, Sequence

from kgrl.data.building import Row

LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


def is_literal(name: str) -> bool:
    return name.startswith('"')


def read_rdf_labels(rows: Sequence[Row]) -> dict[str, str]:
    """Each name's `rdfs:label`, in English if it has several, or else the end of its IRI. Literals keep quotes."""
    names: Iterable[str] = {name for row in rows for name in row[:3]}
    labels = {
        name: name[: name.rindex('"') + 1] if is_literal(name) else re.split("[/#]", name.rstrip("/#"))[-1]
        for name in names
    }
    given = [(row[0], *row[2][1:].rsplit('"', 1)) for row in rows if row[1] == LABEL and is_literal(row[2])]
    for name, text, _ in sorted(given, key=lambda each: (each[2] in ("", "@en"), each[2].startswith("@en"), each)):
        labels[name] = re.sub(r'\\(["\\])', r"\1", text) or labels[name]
    return labels
