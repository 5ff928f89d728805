"""Registers the embedding model."""

from kgrl.extend import Plugin, hookimpl
from kgrl.models.embedding.options import EmbeddingOptions


@hookimpl
def kgrl_models() -> list[Plugin]:
    summary = "What is missing? A graph encoder alone, as a baseline that shows no evidence."
    trainer = {"batch_size": 2048, "min_gain": 0.002}
    return [Plugin("embedding", summary, "kgrl.models.embedding.module:Embedding", EmbeddingOptions, trainer)]
