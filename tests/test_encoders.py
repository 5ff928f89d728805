"""The encoders against PyKEEN, and how a fit comes by one."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.extend import Plugin, registry
from kgrl.extend.encoders import GraphEncoder
from kgrl.models.base import Model
from kgrl.models.debate.module import Debate
from kgrl.models.embedding.module import Embedding
from kgrl.runs import pretraining
from kgrl.runs.request import configure

ENCODERS = [
    {"name": name, "width": 40}
    for name, plugin in registry.available("encoder").items()
    if issubclass(plugin.load(), GraphEncoder)
]
ENCODERS.append({"name": "transe", "width": 40, "norm": 1})


def in_pykeen(encoder, name, data):
    """PyKEEN's model, with our weights."""
    os.environ["PYSTOW_HOME"] = str(Path("pystow").absolute())
    from pykeen import models
    from pykeen.triples import KGInfo

    info = KGInfo(len(data.entities), len(data.relations), create_inverse_triples=name == "conve")
    entities, relations, options = [encoder.entity_vectors()], [encoder.relation_vectors()], {"embedding_dim": 40}
    if name == "transe":
        options["scoring_fct_norm"] = encoder.options.norm
    elif name == "transd":
        entities, relations = encoder.entities.chunk(2, 1), encoder.relations.chunk(2, 1)
    elif name == "complex":
        entities, relations = ([torch.stack(table.chunk(2, 1), -1).flatten(1)] for (table,) in (entities, relations))
        options["embedding_dim"] = 20
    elif name == "conve":  # PyKEEN numbers each inverse after its relation
        entities.append(encoder.biases)
        relations = [torch.stack([encoder.relation_vectors(), encoder.inverse_vectors()], 1).flatten(0, 1)]
        options |= {"embedding_height": 4, "embedding_width": 10}
        info.num_relations, info.real_num_relations = 2 * len(data.relations), len(data.relations)
    peer = models.model_resolver.make(name, options, triples_factory=info, random_seed=0)
    tables = [*peer.entity_representations, *peer.relation_representations]
    for table, weights in zip(tables, [*entities, *relations], strict=True):
        table._embeddings.weight.data = weights.detach().clone()
    if name == "conve":
        peer.interaction.hr2d.load_state_dict(encoder.image.state_dict())
        peer.interaction.hr1d.load_state_dict(encoder.hidden.state_dict())
    return peer.eval()


@pytest.mark.parametrize("choice", ENCODERS, ids=lambda choice: "-".join(map(str, choice.values())))
def test_an_encoder_learns_and_has_the_scores_and_ranks_that_pykeen_gives_its_weights(choice):
    settings = {"model.encoder": choice, "model.negatives": 64}
    run = kgrl.fit(model="embedding", settings=settings, max_batches=150, batch_size=256, accelerator="cpu")
    assert run.metrics["test/mrr"] > 1.5 * run.metrics["control/prior/mrr"]

    data, encoder = run.data, run.model.encoder
    peer = in_pykeen(encoder, choice["name"], data)
    with torch.no_grad():
        theirs = peer.predict_hrt(data.test.facts)[:, 0]
        torch.testing.assert_close(encoder.score(data.test.facts), theirs, atol=1e-4, rtol=1e-4)
        probability = encoder.probability(data.test.facts)
    assert probability[data.test.labels].mean() > probability[~data.test.labels].mean()

    from pykeen.evaluation import RankBasedEvaluator

    known = [data.train.true, data.valid.true]
    ranked = RankBasedEvaluator().evaluate(peer, data.test.true, 64, additional_filter_triples=known, use_tqdm=False)
    for ours, theirs in {"mrr": "mrr", "hits@1": "hits@1", "hits@10": "hits@10"}.items():
        assert run.metrics[f"test/{ours}"] == pytest.approx(ranked.get_metric(f"both.realistic.{theirs}"), abs=1e-4)


def test_a_margin_trains_too_and_a_known_fact_is_not_called_hidden(cli):
    run = kgrl.fit(model="embedding", max_batches=100, settings={"model.encoder": "transe", "model.margin": 0.5})
    assert run.metrics["test/mrr"] > 1.5 * run.metrics["control/prior/mrr"]
    assert "(in the graph)" in cli("check", run.path, "Italy", "currency", "Euro").out
    answers = run.complete("Italy", "borders", "?", top=2000).answers
    assert sum(answer.probability for answer in answers) == pytest.approx(1, abs=1e-4)


class Plain(GraphEncoder):
    """Only what an encoder must have."""

    def __init__(self, data, options):
        super().__init__(data, options)
        self.entities = torch.nn.Embedding(self.num_entities, 8)
        self.relations = torch.nn.Embedding(self.num_relations, 8)

    def entity_vectors(self):
        return self.entities.weight

    def relation_vectors(self):
        return self.relations.weight

    def score(self, facts):
        head, tail = self.entities(facts[..., ::2]).unbind(-2)
        return -(head + self.relations(facts[..., 1]) - tail).square().sum(-1)


def test_a_plugin_with_three_methods_ranks_both_ends_and_serves_attnpath(register, world):
    register("encoders", Plugin("plain", "", Plain))
    model, facts = Embedding(world, {"encoder": "plain"}), world.test.facts[:50]
    for triples in (facts, world.graph.invert(facts)):
        scores = model.score_answers(triples[:, :2], world.graph).gather(1, triples[:, 2:])
        torch.testing.assert_close(scores[:, 0], model.encoder.score(facts))
    run = kgrl.fit(model="attnpath", max_batches=5, settings={"model.encoder": {"name": "plain", "epochs": 1}})
    assert run.metrics["test/mrr"] > 2 * run.metrics["control/prior/mrr"]


def debate(encoder, game="routes", **more):
    return kgrl.fit(
        max_batches=1, accelerator="cpu", settings={"model.encoder": encoder, "model.game": game}, test=False, **more
    )


def cached():
    return sorted(Path(os.environ["KGRL_CACHE"]).glob("encoders/*/metrics.json"))


def test_the_debate_starts_from_the_vectors_and_opens_without_the_cache():
    run = debate({"name": "transe", "epochs": 1}, "walks")
    vectors = kgrl.load(cached()[0].parent).model.encoder
    shutil.rmtree(os.environ["KGRL_CACHE"])
    agent = kgrl.load(run.path).model.game.con  # the first batch trains the judge alone
    assert agent.entities[:-1].equal(vectors.entity_vectors())
    assert agent.relations[:-2].equal(torch.cat([vectors.relations, -vectors.relations]))


def test_an_encoder_is_cached_by_what_it_learns_from(world, monkeypatch):
    config = configure(settings={"model.encoder": {"name": "transe", "epochs": 1}}, seed=1, progress=False)
    pretraining.pretrain(config, world)
    assert not len(kgrl.load(cached()[0].parent).data.test.facts)
    with monkeypatch.context() as patch:
        patch.delattr(pretraining, "train_and_finalise")
        pretraining.pretrain(config.model_copy(update={"seed": 2}), replace(world, test=world.valid))
    pretraining.pretrain(config, replace(world, train=world.train.select(torch.arange(1, len(world.train.facts)))))
    pretraining.pretrain(configure(settings={"model.encoder": {"name": "transe", "epochs": 1, "norm": 1}}), world)
    assert len(cached()) == 3


def test_a_crash_while_pretraining_resumes_exactly(monkeypatch):
    choice = {"name": "transe", "epochs": 5}
    whole = debate(choice)
    shutil.rmtree(os.environ["KGRL_CACHE"])

    def crash(model, *_):
        if model.batches == 120:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Model, "on_train_batch_end", crash)
        debate(choice, out="crashed")
    assert not cached()
    torch.testing.assert_close(kgrl.fit(resume="crashed").model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_an_earlier_run_gives_its_encoder_unless_it_saw_the_answers(trained):
    earlier = kgrl.fit(model="embedding", max_batches=2, out="earlier", settings={"model.encoder.width": 64})
    with pytest.raises(UserError, match="validation and test facts"):
        debate({"run": "earlier"}, split_seed=1)
    with pytest.raises(UserError, match=r"Set model\.width=64"):
        kgrl.fit(settings={"model.encoder.run": "earlier", "model.width": 16})
    with pytest.raises(UserError, match="has no graph encoder"):
        debate({"run": str(trained.path)})
    assert not Path("runs").exists()

    run = debate({"run": "earlier"})
    shutil.rmtree("earlier")
    assert kgrl.load(run.path).model.encoder.entities.equal(earlier.model.encoder.entities.cpu())
    assert not cached()


def test_a_model_that_names_an_encoder_must_be_given_one(world):
    with pytest.raises(UserError, match="needs a trained `encoder=`"):
        Debate(world, {"encoder": "transe"})


def test_an_encoder_keeps_its_name_when_an_option_is_set_after_it():
    config = configure(model="attnpath", settings={"model.encoder": "conve", "model.encoder.width": 40})
    assert {"name": "conve", "width": 40, "channels": 32}.items() <= config.model.options["encoder"].items()
    widths = [
        configure(model="attnpath", settings={"model.encoder": name}).model.options["encoder"]["width"]
        for name in ("transe", "conve")
    ]
    assert widths == [64, 100]  # ConvE cannot be 64 wide
    with pytest.raises(UserError, match="Did you mean 'width'"):
        configure(model="embedding", settings={"model.encoder.widht": 3})
