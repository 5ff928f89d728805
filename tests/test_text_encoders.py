"""What every text encoder must do. The transformer's tests download all-MiniLM-L6-v2, and skip if they cannot."""

import shutil

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data.words import BREAK, MASK
from kgrl.extend import check_encoder, registry
from kgrl.extend.choices import EncoderChoice
from kgrl.extend.encoders import TextEncoder, build_text_encoder

NAMES = [name for name, plugin in registry.available("encoder").items() if issubclass(plugin.load(), TextEncoder)]
TEXTS = [f"what is the capital of {MASK}", "", "zzyzx", "which languages are spoken in the countries next to Peru"]


def build(data, name, **options):
    try:
        return build_text_encoder(EncoderChoice.parse({"name": name} | options), data)
    except UserError as error:
        if name == "transformer" and not options:
            pytest.skip(str(error))
        raise


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_contract_and_tells_texts_apart(world, name):
    encoder = build(world, name).eval()
    check_encoder(name)
    sentences = encoder(encoder.tokenise(TEXTS)).sentence
    assert not torch.allclose(sentences[0], sentences[3])


def test_the_lstm_matches_torchs_packed_one(world):
    encoder = build(world, "lstm", width=8).eval()
    both = torch.nn.LSTM(4, 4, batch_first=True, bidirectional=True)
    both.load_state_dict(encoder.ahead.state_dict() | {f"{k}_reverse": v for k, v in encoder.back.state_dict().items()})
    tokens = encoder.tokenise(TEXTS)
    (word, stem), encoded = tokens[0][tokens[0, :, 0] >= 0].T, encoder(tokens)
    x = encoder.word_vectors[word] + encoder.stem_vectors[stem]
    torch.testing.assert_close(encoded.tokens[0, : len(x)], both(x)[0] + x.repeat(1, 2))


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_the_transformer_gives_what_its_model_gives_for_texts_and_pairs_alone(world, pooling):
    build(world, "transformer")
    encoder, texts = build(world, "transformer", pooling=pooling).eval(), [["yes"]] * 30 + [["is it " * 20, "no"]]
    found = encoder.sentence_vectors(encoder.tokenise([f" {BREAK} ".join(parts) for parts in texts]))
    for row in (0, -1):
        tokens = encoder.model(**encoder.tokenizer(*texts[row], return_tensors="pt")).last_hidden_state[0]
        torch.testing.assert_close(found[row], tokens.mean(0) if pooling == "mean" else tokens[0], atol=1e-4, rtol=0)


def test_a_transformer_from_a_folder_is_fine_tuned_gently_or_frozen_and_kept(world):
    original = build(world, "transformer")
    del original.model.encoder.layer[1:]  # one layer is quicker
    original.model.config.num_hidden_layers = 1
    original.model.save_pretrained("small")
    original.tokenizer.save_pretrained("small")
    for rate, low, high in ((None, 0, 0), (5e-5, 1e-5, 0.01)):
        settings = {"model.encoder": {"name": "transformer", "model": "small", "learning_rate": rate}}
        run = kgrl.fit(model="vrn", max_batches=40, batch_size=32, settings=settings)
        pairs = zip(run.model.reader.encoder.parameters(), original.parameters(), strict=True)
        assert low <= max((new - old).abs().max() for new, old in pairs) <= high
    shutil.rmtree("small")
    assert kgrl.load(shutil.move(run.path, "moved")).test()["test/hits@1"] == run.metrics["test/hits@1"] > 0.4


def test_a_transformer_that_cannot_be_loaded_says_what_to_do(world, tmp_path):
    with pytest.raises(UserError, match="or a folder"):
        build(world, "transformer", model=str(tmp_path))
