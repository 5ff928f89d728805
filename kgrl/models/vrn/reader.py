"""A recogniser and a reasoner, with the encoder of the question. The model has one, and its posterior another."""

from torch import nn

from kgrl.data.dataset import Dataset
from kgrl.extend.encoders import Encoded, build_text_encoder
from kgrl.models.vrn.mean import Mean
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.recognisers import Candidates, EveryName, Mentioned, Recognised, Recogniser
from kgrl.models.vrn.steered import Steered


class Reader(nn.Module):
    def __init__(self, data: Dataset, options: VRNOptions) -> None:
        super().__init__()
        self.encoder = build_text_encoder(options.encoder, data)
        self.recogniser: Recogniser = (
            EveryName(data, build_text_encoder(options.name_encoder, data))
            if options.name_encoder
            else Mentioned(self.encoder.width)
        )
        self.reasoner = {"steered": Steered, "mean": Mean}[options.reasoner](data.answer_graph, self.encoder, options)

    def forward(self, candidates: Candidates) -> tuple[Recognised, Encoded]:
        """The recogniser's scores, and the vectors of each text."""
        encoded = self.encoder(candidates.tokens)
        return self.recogniser(candidates, encoded, self.encoder), encoded
