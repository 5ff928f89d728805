"""AttnPath as a LightningModule."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from tqdm import tqdm

from kgrl.cores import map_cores
from kgrl.data.dataset import Dataset, Split
from kgrl.data.hiding import hidden_with
from kgrl.data.module import FactBatch, FactDataModule
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Environment
from kgrl.graph.noise import key_of
from kgrl.graph.sorting import order_of
from kgrl.metrics.rows import Rows
from kgrl.models.attnpath.finder import Finder
from kgrl.models.attnpath.found import Found
from kgrl.models.attnpath.induction import induce
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.reasoner import Reasoner
from kgrl.models.attnpath.rulebook import Chapter
from kgrl.models.attnpath.schedule import count_rule_facts, schedule
from kgrl.ranks import count_ranks, share_out, sum_over_ranks

_NAMED = 50

log = logging.getLogger(__name__)


class AttnPath(Reasoner):
    """An agent learns to walk from one end of a fact to the other. `finalise` turns its paths into weighted rules."""

    keeps_best = False  # paths only accumulate

    def __init__(
        self,
        data: Dataset,
        options: AttnPathOptions | Mapping[str, Any] | None = None,
        encoder: GraphEncoder | None = None,
        reward_encoder: GraphEncoder | None = None,
    ) -> None:
        options = AttnPathOptions.parse(options or {})
        super().__init__(data, options)
        self.monitor = "val/success_rate"
        encoder, reward_encoder = self.frozen("encoder", encoder), self.frozen("reward_encoder", reward_encoder)
        assert encoder is not None
        self.finder = Finder(data.graph, self.relations, options, encoder, reward_encoder)
        self.found = Found(min(options.steps, options.max_rule_length))
        self.totals = nn.Buffer(torch.zeros(3, dtype=torch.long))  # episodes, successes and steps
        self.arrivals = Rows(1)

    def data_module(self, batch_size: int = 1024, seed: int = 0, valid_rows: int | None = None) -> FactDataModule:
        facts = schedule(self.data.train.true, self.relations, self.options.episodes, seed)
        examples = Split(facts, torch.ones(len(facts), dtype=torch.bool))
        return FactDataModule(self.data, batch_size, seed, valid_rows, examples)

    def training_step(self, batch: FactBatch, batch_idx: int) -> Tensor:
        world, query, triples = self._pose(batch.facts, batch.labels, batch.keys)
        walks = self.finder.walk(world, query, triples, batch.keys)

        real = triples[:, 0] != triples[:, 2]
        reached = real & (walks.entities[:, -1] == triples[:, 2])
        self.found.add(self.graph, triples[:, 1], walks.path, walks.via, reached)
        steps = (walks.relations.unflatten(1, (-1, 2)) != self.graph.stay).any(2).sum()
        self.totals.add_(sum_over_ranks(torch.stack([real.sum(), reached.sum(), steps])))
        self.track(success_rate=reached.sum() / real.sum().clamp(min=1), entropy=walks.entropy.mean())
        return self.finder.losses(triples, walks).mean()

    def _pose(self, facts: Tensor, labels: Tensor, keys: Tensor) -> tuple[Environment, Tensor, Tensor]:
        """The graph as each walker may see it, each one's query there, and its (start, relation, target)."""
        triples = self.graph.either_way(facts, keys) if self.options.agents == "shared" else facts
        # A false fact, or one of a skipped relation, starts at its target, and so takes no step.
        idle = ~(labels & self.learnt(facts[:, 1]))
        triples = torch.column_stack([triples[:, :2], triples[:, 0].where(idle, triples[:, 2])])
        if self.hide == "relation":
            return self._without_relation, facts[:, 1], triples
        world = Environment(self.graph, *hidden_with(self.graph, facts[:, None], self.hide), self._max_actions)
        return world, torch.arange(len(facts), device=facts.device), triples

    def configure_optimizers(self) -> Optimizer:
        return Adam([p for p in self.parameters() if p.requires_grad], self.options.learning_rate, fused=True)

    def on_train_start(self) -> None:
        self.prepare_walks()
        if self.trainer.is_global_zero and (skipped := self.skipped):
            names = ", ".join(repr(self.data.relations.label(relation)) for relation in skipped[:_NAMED])
            names += f" and {len(skipped) - _NAMED:,} more" if len(skipped) > _NAMED else ""
            log.warning("Skipping the relations with fewer than %d training facts: %s.", self.options.min_facts, names)

    def on_validation_start(self) -> None:
        super().on_validation_start()
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking:
            self.prepare_walks()

    def on_test_start(self) -> None:
        super().on_test_start()
        self.prepare_walks()

    def prepare_walks(self) -> None:
        self.finder.read_vectors()
        self._max_actions = self.options.max_neighbours and self.options.max_neighbours + 1
        if self.hide == "relation":  # each relation is then a query, from which all its facts are hidden
            facts = self.graph.facts[self.learnt(self.graph.facts[:, 1])]
            self._without_relation = Environment(self.graph, facts, facts[:, 1], self._max_actions)

    def finalise(self) -> None:
        """Turn the paths found so far into rules, and learn their weights from the training facts."""
        tally, train, relations = self.found.tally(), self.data.train, len(self.data.relations)
        counts = train.true[:, 1].bincount().tolist()
        of_relation = order_of(train.facts[:, 1], relations).split(train.facts[:, 1].bincount().tolist())
        limit = self.options.rule_facts or count_rule_facts([counts[relation] for relation in self.relations])
        options = self.options.model_copy(update={"rule_facts": limit})

        def chapter(relation: int) -> Chapter:
            rows = train.select(of_relation[relation])
            listed = rows.facts[~rows.labels] if self.data.tasks else rows.facts[:0]
            hide = "fact" if self.hide == "relation" else self.hide
            learnt = induce(self.view(self.graph, relation), tally, rows.true, listed, hide, options)
            bar.update(len(rows.true))
            return learnt

        largest_first = sorted(self.relations, key=lambda relation: -counts[relation])  # so that the cores end together
        shown = self._trainer is not None and self.trainer.is_global_zero and self.trainer.progress_bar_callback
        total = sum(counts[relation] for relation in largest_first[:: count_ranks()])
        with tqdm(desc="Weighing rules", total=total, unit=" facts", disable=None if shown else True) as bar:
            chapters = dict(zip(largest_first, share_out(partial(map_cores, chapter), largest_first), strict=True))
        self.rulebook.write(dict(sorted(chapters.items())))

    def training_figures(self) -> dict[str, float]:
        episodes, successes, steps = self.totals.tolist()
        figures = {"steps": steps, "success_rate": successes / max(1, episodes), "paths": len(self.found.tally().paths)}
        return {**super().training_figures(), **figures}

    def evaluate(self, batch: Split) -> None:
        """Walk each true fact once. Once there are rules, also score with them."""
        facts = batch.true[batch.true[:, 0] != batch.true[:, 2]]
        reached = facts.new_empty(0)
        if len(facts):
            keys = key_of(facts)
            world, query, triples = self._pose(facts, torch.ones_like(keys, dtype=torch.bool), keys)
            reached = self.finder.walk(world, query, triples, keys).entities[:, -1] == triples[:, 2]
            reached = (reached & self.learnt(facts[:, 1])).long()
        self.arrivals.update(reached)
        if self.rulebook.chapters:
            super().evaluate(batch)

    def conclude(self, fit_thresholds: bool) -> dict[str, Tensor]:
        self.refuse_unless_finite(torch.stack([policy.squared_weights() for policy in self.finder.policies]))
        (reached,) = self.arrivals.take(self.trainer.world_size)
        metrics = super().conclude(fit_thresholds) if self.rulebook.chapters else {}
        return metrics | {"success_rate": reached.sum() / max(1, len(reached))}
