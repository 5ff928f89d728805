"""VRN against its literal transcription, and what it learns."""

import random
from dataclasses import replace

import pytest
import torch

import kgrl
import literal_vrn as literal
from kgrl.data.building import build_dataset
from kgrl.data.module import QuestionBatch
from kgrl.data.questions import QuestionRow, build_questions
from kgrl.graph import Segments
from kgrl.models.vrn import mean, routes, sweep
from kgrl.models.vrn.module import VRN

BAG = {"name": "bag", "width": 6}
PAPER = {"reasoner": "mean", "estimator": "variational", "encoder": BAG, "name_encoder": BAG | {"names": True}}
NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "lime", "maple", "oak", "pine", "yew"]


def small(seed=0):
    """A random graph with loops and parallel edges, and questions that name three entities each."""
    chance = random.Random(seed)
    facts = [(chance.choice(NAMES), chance.choice("pqr"), chance.choice(NAMES)) for _ in range(16)]
    facts += [
        ("ash", "p", "ash"),
        *((name, r, NAMES[n - 1]) for n, name in enumerate(NAMES) for r in "pq"[: 1 + n % 2]),
    ]
    data = build_dataset(facts, hold_out=False)
    rows = [
        QuestionRow("which {} by {} or {}".format(*chance.sample(NAMES, 3)), chance.sample(NAMES, chance.randint(1, 3)))
        for _ in range(12)
    ]
    return replace(data, questions=build_questions(data.entities, rows))


def opinionated(data, options):
    """An untrained model that is far from uniform, so that a mistake in it shows."""
    model = VRN(data, {"width": 6} | options).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def first_lesson(model, size=6):
    lesson = model.lessons.select(torch.arange(size), torch.arange(size), labelled=False)
    return lesson, *model.reader(lesson.candidates)


def gradients(value, module):
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    found = torch.autograd.grad(value, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([each.flatten() for each in found])


@pytest.mark.parametrize("crowded", [False, True], ids=["at once", "in runs, repeated for gradients"])
@pytest.mark.parametrize("hops", [1, 2, 3])
def test_the_mean_sweep_and_its_gradients_match_the_equations(hops, crowded, monkeypatch):
    if crowded:
        monkeypatch.setattr(sweep, "MAX_EDGES", 8)
        monkeypatch.setattr(mean, "_HELD_FOR_GRADIENTS", 1)
    model = opinionated(small(hops), PAPER | {"hops": hops})
    (lesson, _, encoded), reasoner, links = first_lesson(model), model.reader.reasoner, literal.links_of(model.graph)
    texts, topics = torch.cartesian_prod(torch.arange(6), torch.arange(len(NAMES))).unbind(1)
    expected = []
    for text, topic in zip(texts.tolist(), topics.tolist(), strict=True):
        scores = literal.mean_scores(reasoner, links, encoded.sentence[text], topic)
        expected.append(scores.get(int(lesson.answer[text]), -torch.inf) - torch.stack([*scores.values()]).logsumexp(0))
    expected, found = torch.stack(expected), reasoner.log_likelihood(model.graph, encoded, lesson, texts, topics)
    torch.testing.assert_close(found, expected)
    reaches = expected > -torch.inf
    ours, theirs = (gradients(each[reaches].sum(), model) for each in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)

    text, entity, score = reasoner.backwards(model.graph, encoded, lesson)
    assert (text.tolist(), entity.tolist()) == (texts[reaches].tolist(), topics[reaches].tolist())
    back = [
        literal.mean_scores(reasoner, links, *pair)
        for pair in zip(encoded.sentence, lesson.answer.tolist(), strict=True)
    ]
    torch.testing.assert_close(score, torch.stack([back[t][e] for t, e in zip(text, entity.tolist(), strict=True)]))


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_every_route_that_is_worth_keeping(seed, monkeypatch):
    monkeypatch.setattr(routes, "_KEPT", 256)
    graph, chance, hops = small(seed).graph, random.Random(seed), 1 + seed % 3
    links, answers = literal.links_of(graph), [chance.sample(range(12), 1 + n % 4) for n in range(12)]
    sizes = torch.tensor(list(map(len, answers)))
    flat = torch.tensor([answer for each in answers for answer in each])
    found = routes.find_routes(graph, Segments.of(sizes * 0 + 1), torch.arange(12), Segments.of(sizes), flat, hops)
    for topic, true in enumerate(answers):
        fits = {
            route: [literal.fit(s, set(true)) for s in sets]
            for route, sets in literal.routes(links, topic, hops).items()
        }
        _, relations, fit = found.select(torch.tensor([topic]))
        ours = {tuple(r for r in route if r >= 0): f for route, f in zip(relations.tolist(), fit.tolist(), strict=True)}
        floor = 0.05 * max(map(max, fits.values()))
        assert {route for route, each in fits.items() if max(each) > 1.001 * floor} <= ours.keys()
        assert all(each == pytest.approx(fits[route]) and max(each) > 0.999 * floor for route, each in ours.items())


def test_the_steered_likelihood_and_its_gradients_match_the_equations():
    model = opinionated(small(), {"encoder": BAG})
    (lesson, _, encoded), reasoner = first_lesson(model), model.reader.reasoner
    texts, expected = lesson.routes.ptr.diff().nonzero()[:, 0], []
    for text in texts:
        total, tokens = 0, encoded.tokens[text][encoded.mask[text]]
        for route, (clean, free) in zip(*lesson.routes.select(text[None])[1:], strict=True):
            chance, returns = literal.route_probability(reasoner, tokens, encoded.sentence[text], route[route >= 0])
            total = total + chance * ((1 - returns) * clean + returns * free)
        expected.append(total.log())
    expected = torch.stack(expected)
    found = reasoner.log_likelihood(model.graph, encoded, lesson, texts, lesson.candidates.first[texts])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found.sum(), model), gradients(expected.sum(), model), atol=1e-3, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("edges", [8, 10**6])
def test_an_unpruned_steered_sweep_gives_each_answer_the_probability_of_its_routes(edges, monkeypatch):
    monkeypatch.setattr(sweep, "MAX_EDGES", edges)
    monkeypatch.setattr("kgrl.models.vrn.steered._NEGLIGIBLE", -1e9)
    model = opinionated(small(), {"encoder": BAG, "beam": 1000})
    (lesson, _, encoded), reasoner, links = first_lesson(model, 2), model.reader.reasoner, literal.links_of(model.graph)
    found = reasoner.answer(model.graph, encoded, lesson.candidates.first)
    for root, topic in enumerate(lesson.candidates.first.tolist()):
        weights, fit, tokens = torch.zeros(len(NAMES)), 0, encoded.tokens[root][encoded.mask[root]]
        for route, (clean, free) in literal.routes(links, topic, 3).items():
            chance, returns = literal.route_probability(reasoner, tokens, encoded.sentence[root], route)
            weights[list(clean)] += chance
            weights[list(free - clean)] += chance * returns
            fit += chance * (1 if clean else returns)
        own = found.root == root
        assert found.entity[own].tolist() == (weights > weights.max() / 2).nonzero()[:, 0].tolist()
        torch.testing.assert_close(found.probability[own], weights[found.entity[own]] / (0.95 * fit + 0.05))


def sampled_and_exact(model, samples):
    """The loss of one variational step, with log P(y, a | q) and log Q(y | q, a) for every y that reaches a."""
    batch = QuestionBatch(torch.arange(1), torch.arange(1))
    lesson, (scores, _), encoded = first_lesson(model, 1)
    (names, _), other = model.estimator.posterior(lesson.candidates)
    text, entity, back = model.estimator.posterior.reasoner.backwards(model.graph, other, lesson)
    log_q = (lesson.candidates.pick(names, text, entity) + back).log_softmax(0)
    joint = lesson.candidates.pick(scores, text, entity) - scores.flatten().logsumexp(0)
    joint = joint + model.reader.reasoner.log_likelihood(model.graph, encoded, lesson, text, entity)
    model.estimator.samples, model.batches = samples, 1
    return model.training_step(batch, 0), joint, log_q


def test_the_sampled_gradient_is_that_of_the_bound():
    model = opinionated(small(), PAPER | {"hops": 2})
    for parameter in model.parameters():
        parameter.data *= 0.7
    loss, joint, log_q = sampled_and_exact(model, 50_000)
    bound = (log_q.exp() * (joint - log_q)).sum()
    assert len(joint) > 3 and bound < joint.logsumexp(0) - 0.05
    scale = model.estimator.moments[1].clamp(min=1).sqrt()
    for part, factor in ((model.reader, 1), (model.estimator.posterior, scale)):
        sampled, exact = -gradients(loss, part) * factor, gradients(bound, part)
        assert (sampled - exact).norm() < 0.05 * exact.norm()


def test_once_the_posterior_has_learnt_the_sampled_gradient_is_that_of_the_exact_marginal():
    model = opinionated(small(), PAPER | {"hops": 2})
    for parameter in model.parameters():
        parameter.data *= 0.7
    optimizer, errors = torch.optim.Adam(model.estimator.parameters(), 0.02), []
    for steps in (0, 150):
        for _ in range(steps):
            optimizer.zero_grad()
            sampled_and_exact(model, 2000)[0].backward()
            optimizer.step()
        loss, joint, _ = sampled_and_exact(model, 20_000)
        exact = gradients(joint.logsumexp(0), model.reader)
        errors.append((gradients(-loss, model.reader) - exact).norm() / exact.norm())
    assert errors[0] > 0.2 and errors[1] < 0.06


def test_the_papers_joint_training_beats_its_warm_up():
    settings = {f"model.{key}.width": 32 for key in ("encoder", "name_encoder")}
    settings |= {"model.width": 32, "model.warm_up": 40, "model.learning_rate": 0.01}
    run = kgrl.fit("vrn-metaqa-2hop-paper", data="world", max_batches=200, settings=settings)
    warmed = kgrl.load(run.path, "warm_up").test()
    assert run.metrics["test/hits@1"] > warmed["test/hits@1"] + 0.15
    assert run.metrics["test/recognised"] > warmed["test/recognised"] + 0.05


@pytest.mark.parametrize(
    ("options", "least"),
    [({"estimator": "variational"}, 0.9), ({"reasoner": "mean"}, 0.45), ({"encoder": BAG | {"width": 64}}, 0.5)],
    ids=str,
)
def test_each_part_learns_beside_the_defaults(options, least):
    assert kgrl.fit(model="vrn", max_batches=100, settings={"model": options}).metrics["test/hits@1"] > least


@pytest.mark.parametrize("itself", [False, True])
def test_it_learns_the_topic_the_hops_and_whether_to_come_back(itself, write):
    """Each question also names a longer decoy, which is as near to the answers."""
    facts, questions = [], []
    for n in range(60):
        children = [f"Kid{n}{letter}" for letter in "abc"]
        facts += [f"{child}\tparent\tMum{n}" for child in children] + [f"Old Neighbour{n}\tknows\t{children[1]}"]
        facts.append(f"Old Neighbour{n}\tknows\tOld Neighbour{(n + 1) % 60}")
        questions.append(f"Old Neighbour{n} asks for the siblings of {children[0]}\t{'|'.join(children[not itself :])}")
        questions.append(f"who bore {children[2]} asks Old Neighbour{(n + 7) % 60}\tMum{n}")
    files = {"data": write("facts.tsv", "\n".join(facts)), "questions": write("qa.tsv", "\n".join(questions))}
    run = kgrl.fit(model="vrn", max_batches=60, batch_size=32, **files)
    reply = run.ask("Old Neighbour9 asks for the siblings of Kid5b")
    assert reply.topic.entity == "Kid5b"
    assert {each.answer for each in reply.answers} == {"Kid5a", "Kid5c"} | ({"Kid5b"} if itself else set())
    assert run.metrics["test/f1"] == 1


@pytest.mark.parametrize("options", [{}, PAPER], ids=["steered", "mean"])
def test_no_sweep_through_a_hub_outgrows_its_budget(options, monkeypatch):
    facts = [(f"leaf{n}", "at", "hub") for n in range(300)]
    data = build_dataset(facts, hold_out=False)
    rows = [QuestionRow(f"what is near leaf{n}", [f"leaf{n + 1}"]) for n in range(100)]
    model = VRN(replace(data, questions=build_questions(data.entities, rows)), options).eval()
    whole, sizes, along = model.ask([row.text for row in rows]), [], sweep.Hop.along

    def counted(*arguments):
        hop = along(*arguments)
        sizes.append(len(hop.edge))
        return hop

    monkeypatch.setattr(sweep, "MAX_EDGES", 1000)
    monkeypatch.setattr(sweep.Hop, "along", counted)
    in_runs = model.ask([row.text for row in rows])
    assert [[each.answer for each in reply.answers] for reply in in_runs] == [
        [each.answer for each in reply.answers] for reply in whole
    ]
    assert 300 <= max(sizes) <= 1000
