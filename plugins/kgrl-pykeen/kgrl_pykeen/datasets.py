"""A PyKEEN dataset, with its splits."""

from pykeen.datasets import dataset_resolver
from pykeen.triples import TriplesFactory

from kgrl import UserError
from kgrl.extend import Dataset, build_dataset
from kgrl_pykeen import PyKEENDataOptions


def load(options: PyKEENDataOptions) -> Dataset:
    try:
        data = dataset_resolver.lookup(options.dataset)()
        splits = [data.training, data.validation, data.testing]
    except KeyError:
        raise UserError(f"PyKEEN has no dataset {options.dataset!r}. See `pykeen ls datasets`.") from None
    except OSError as error:
        raise UserError(f"PyKEEN cannot get {options.dataset}: {error}") from None
    named = (s.triples if isinstance(s, TriplesFactory) else s.mapped_triples if s else None for s in splits)
    rows = ([] if triples is None else [(str(h), str(r), str(t)) for h, r, t in triples.tolist()] for triples in named)
    return build_dataset(*rows, seed=options.split_seed)
