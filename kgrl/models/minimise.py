"""Small convex fits."""

from collections.abc import Callable

from torch import Tensor
from torch.optim import LBFGS


def minimise(loss: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, steps: int) -> Tensor:
    """L-BFGS on a function that gives its value and its gradient."""
    point = start.clone()

    def closure() -> Tensor:
        value, point.grad = loss(point)
        return value

    LBFGS([point], max_iter=steps, history_size=10, line_search_fn="strong_wolfe").step(closure)
    return point.detach()
