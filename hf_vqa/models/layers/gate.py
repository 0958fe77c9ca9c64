"""What keeps teaching to the kinds of question that were taught."""

from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.layers.photos import Centring
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.zero import ZeroLinear


class QuestionGate(nn.Module):
    """Tells whether a question is of a kind that was taught, from the mean of its words' pretrained embeddings.

    Example:
        share = QuestionGate(768)(mean_embeddings).sigmoid()
    """

    def __init__(self, size: int, width: int = 128) -> None:
        super().__init__()
        self.centring = Centring(size)
        self.hidden = nn.Linear(size, width)
        self.output = ZeroLinear(width, 1)

    def forward(self, embeddings: Tensor) -> Tensor:
        """(questions, size) to (questions,) logits."""
        return self.output(functional.relu(self.hidden(self.centring(embeddings, INPUT_LENGTH))))[:, 0].float()
