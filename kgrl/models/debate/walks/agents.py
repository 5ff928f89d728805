"""The policies that choose each step of an argument.

A policy works on *rows*: the distinct situations of a batch. Rollouts that agree so far share one row.
"""

from typing import Any, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.graph import Actions
from kgrl.models.debate.walks.tokens import Tokens
from kgrl.models.layers import Linear, linear, mlp, tanh


class Rows(NamedTuple):
    parent: Tensor  # the row of this agent's previous step; on its first step, the query
    query: Tensor  # which fact of the batch is being debated
    facts: Tensor  # [row, 3], that fact
    relation: Tensor  # the last relation that either agent took
    entity: Tensor  # where the agent stands


class Policy(Protocol):
    def begin(self, facts: Tensor) -> Any:
        """The memory with which debates on `[query, 3]` facts start."""

    def step(self, memory: Any, rows: Rows) -> tuple[Tensor, Any]:
        """The `[row, width]` intent of each row, and the next memory."""

    def score(self, intent: Tensor, facts: Tensor, actions: Actions) -> Tensor:
        """The logit of each action, given its row's intent and fact."""


class RandomWalker:
    """Finds all actions equally good."""

    def begin(self, facts: Tensor) -> None:
        return None

    def step(self, memory: None, rows: Rows) -> tuple[Tensor, None]:
        return torch.empty(len(rows.entity), 0, device=rows.entity.device), None

    def score(self, intent: Tensor, facts: Tensor, actions: Actions) -> Tensor:
        return intent.new_zeros(len(actions.target))


class Memory(NamedTuple):
    queries: int
    gates: Tensor  # [query + relation, 8d], what each [e_s; r_p; e_o], then each r_{t-1}, adds to the gates
    hidden: Tensor  # [row, 2d]
    cell: Tensor  # [row, 2d]


class Agent(nn.Module):
    """h_t = LSTM([r_{t-1}; e_t; e_s; r_p; e_o]) and pi = softmax(A_t W2 ReLU(W1 h_t)), where A_t stacks [r; e]."""

    def __init__(self, tokens: Tokens, width: int) -> None:
        super().__init__()
        self.tokens, self.width = tokens, width
        self.entities, self.relations = tokens.tables(width)
        self.gates = Linear(7 * width, 8 * width)  # [r_{t-1}; e_t; h_{t-1}; e_s; r_p; e_o] -> [i; g; f; o]
        nn.init.ones_(self.gates.bias[4 * width : 6 * width])  # start by remembering
        self.peepholes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3, 2 * width)))
        self.head = mlp(2 * width, 2 * width, 2 * width)

    def begin(self, facts: Tensor) -> Memory:
        # The gates are linear in their input, so the parts that repeat are multiplied once and looked up.
        head, tail = F.embedding(facts[:, ::2], self.entities).unbind(1)
        query = torch.cat([head, F.embedding(facts[:, 1], self.relations), tail], 1)
        query_gates = F.linear(query, self._weights(4, 7), self.gates.bias)
        relation_gates = F.linear(self.relations, self._weights(0, 1))
        zeros = query.new_zeros(len(facts), 2 * self.width)
        return Memory(len(facts), torch.cat([query_gates, relation_gates]).to(self.entities.dtype), zeros, zeros)

    def step(self, memory: Memory, rows: Rows) -> tuple[Tensor, Memory]:
        here, place = self.tokens.disguise(rows.entity, rows.facts[:, 0]).unique(return_inverse=True)
        # This sparse gradient is added to the dense one from `score`, so the sum is dense.
        entity_gates = linear(F.embedding(here, self.entities, sparse=True), self._weights(1, 2))
        looked_up = torch.stack([rows.query, memory.queries + rows.relation, len(memory.gates) + place], 1)
        gates = F.embedding_bag(looked_up, torch.cat([memory.gates, entity_gates]), mode="sum")

        hidden, cell = memory.hidden.index_select(0, rows.parent), memory.cell.index_select(0, rows.parent)
        gates += linear(hidden, self._weights(2, 4))
        i, g, f, o = gates.chunk(4, 1)
        peep_i, peep_f, peep_o = self.peepholes
        cell = (f.addcmul(cell, peep_f).sigmoid_() * cell).addcmul_(i.addcmul(cell, peep_i).sigmoid_(), tanh(g))
        hidden = o.addcmul(cell, peep_o).sigmoid_() * tanh(cell)
        return self.head(hidden), memory._replace(hidden=hidden, cell=cell)

    def score(self, intent: Tensor, facts: Tensor, actions: Actions) -> Tensor:
        for_relation, for_entity = intent.chunk(2, 1)
        targets = self.tokens.disguise(actions.target, facts[:, 0].contiguous(), actions.rows)
        scores = actions.rows.dot(for_relation, self.relations, actions.relation)
        return scores + actions.rows.dot(for_entity, self.entities, targets)

    def _weights(self, first: int, end: int) -> Tensor:
        """The gates' weights for some of their seven inputs of width d."""
        return self.gates.weight[:, first * self.width : end * self.width]
