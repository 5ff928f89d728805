"""A graph encoder as a LightningModule."""

from collections.abc import Mapping
from math import ceil, gcd
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from kgrl.data.dataset import Dataset
from kgrl.data.module import FactBatch
from kgrl.data.negatives import Negatives
from kgrl.errors import UserError
from kgrl.evidence import Evidence
from kgrl.extend.encoders import build_graph_encoder
from kgrl.graph import Graph
from kgrl.graph.noise import key_of, permutation, uniform
from kgrl.models.base import decayed
from kgrl.models.calibration import calibrate
from kgrl.models.checking import Judgement
from kgrl.models.embedding.options import EmbeddingOptions
from kgrl.models.linking import LinkPredictor

_CALIBRATION_FACTS = 4096
_MATCHED = 2**14  # entities at a time


class Embedding(LinkPredictor):
    """Teaches an encoder to score the answer to a query above random entities."""

    hides_facts = False

    def __init__(self, data: Dataset, options: EmbeddingOptions | Mapping[str, Any] | None = None) -> None:
        options = EmbeddingOptions.parse(options or {})
        super().__init__(data, options)
        self.options = options
        self.encoder = build_graph_encoder(options.encoder, data)
        tempered = self.encoder.bounded and options.margin is None
        self.log_scale = nn.Parameter(torch.tensor(1.0 if tempered else 0.0), requires_grad=tempered)

    def training_step(self, batch: FactBatch, batch_idx: int) -> Tensor:
        triples = self.graph.either_way(batch.facts, batch.keys)  # ask for one end
        wrong = self._wrong_answers(batch.keys)  # [group, negative]
        asked = self.encoder.ask(triples[:, :2])
        own = self.encoder.match(asked[:, None], triples[:, 2:]).view(len(wrong), -1, 1)
        excess = (self.encoder.match(asked.unflatten(0, (len(wrong), -1)), wrong) - own).float() * self.log_scale.exp()
        excess = excess.masked_fill_(triples[:, 2].view_as(own) == wrong[:, None], -1e4).flatten(0, 1)
        if self.options.margin is None:
            losses = -F.pad(excess, (1, 0)).log_softmax(1)[:, 0]
        else:
            losses = (excess + self.options.margin).relu().mean(1)
        loss = (losses * batch.labels).mean()  # a false fact teaches nothing here
        self.track(loss=loss)
        return loss + self.encoder.penalty(batch.facts)

    def _wrong_answers(self, keys: Tensor) -> Tensor:
        """Neighbouring queries pool the entities that they draw, which turns scoring into matrix products."""
        wanted, entities = self.options.negatives, self.graph.num_entities
        if wanted >= entities:
            return torch.arange(entities, device=self.device)[None]
        pool = gcd(len(keys), 2 ** (wanted.bit_length() - 1))
        drawn = (uniform(keys, ceil(wanted / pool)) * entities).long()
        return drawn.view(len(keys) // pool, -1)[:, :wanted]

    def configure_optimizers(self) -> Optimizer:
        return Adam([p for p in self.parameters() if p.requires_grad], self.options.learning_rate, fused=True)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        optimizer.zero_grad(set_to_none=False)  # allocating a large table's gradient anew costs more than a step

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        for parameter in self.parameters():  # with a gradient there, an encoder can add to the rows that it uses
            if parameter.requires_grad and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        (group,) = self.trainer.optimizers[0].param_groups
        group["lr"] = decayed(self.options.learning_rate, self.batches, self.options.decay)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        with torch.no_grad():
            self.encoder.constrain()

    def on_train_end(self) -> None:
        self.zero_grad()

    @torch.no_grad()
    def finalise(self) -> None:
        """Calibrate the encoder's probabilities, on training facts and plausible false ones."""
        true = self.data.train.true
        true = true[permutation(len(true), 0, first=_CALIBRATION_FACTS)].to(self.device)
        negatives = Negatives(self.graph.to(self.device))
        false, exists = negatives.swap_tail(true, key_of(true))
        scores = self.encoder.eval().score(torch.cat([true, false[exists]]))
        self.encoder.calibration.copy_(calibrate(scores, torch.arange(len(scores), device=self.device) < len(true)))

    def adopt(self, data: Dataset, known: Tensor) -> None:
        raise UserError("This model answers from its vectors and reads no graph. For --graph, fit --model attnpath.")

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        return self.encoder.log_odds(facts)

    def explain(self, facts: Tensor, graph: Graph) -> list[Judgement]:
        return [Judgement(score, []) for score in self.score(facts, graph).tolist()]

    def score_answers(self, queries: Tensor, graph: Graph) -> Tensor:
        asked, everyone = self.encoder.ask(queries[None]), torch.arange(graph.num_entities, device=queries.device)
        scores = [self.encoder.match(asked, some[None])[0] for some in everyone.split(_MATCHED)]
        return torch.cat(scores, 1).mul_(self.log_scale.exp())

    def explain_answers(self, query: Tensor, answers: Tensor, graph: Graph) -> list[list[Evidence]]:
        return [[] for _ in answers]
