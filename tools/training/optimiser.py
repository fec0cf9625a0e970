"""Muon on hidden matrices and AdamW on the rest."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

MUON_RATE = 0.006
ADAM_RATE = 2e-3


class Optimiser:
    def __init__(self, model: nn.Module, is_hidden: Callable[[str, Tensor], bool]) -> None:
        named = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
        self.weights = [weight for _, weight in named]
        self.hidden = [weight for name, weight in named if is_hidden(name, weight)]
        # torch's Muon takes matrices only, so it steps flat views of convolution kernels.
        self.matrices = [weight.detach().flatten(1) for weight in self.hidden]
        self.muon = torch.optim.Muon(self.matrices, MUON_RATE, weight_decay=0.02)
        rest = [weight for name, weight in named if not is_hidden(name, weight)]
        self.adam = torch.optim.AdamW([{"params": rest}], ADAM_RATE, betas=(0.9, 0.99), weight_decay=0.0, fused=True)

    def step(self, loss: Tensor, rate: float) -> None:
        """One step down `loss`, at `rate` times the full learning rate."""
        for weight in self.weights:
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
        for matrix, weight in zip(self.matrices, self.hidden, strict=True):
            assert weight.grad is not None
            matrix.grad = weight.grad.flatten(1)
        for optimiser, full in ((self.muon, MUON_RATE), (self.adam, ADAM_RATE)):
            optimiser.param_groups[0]["lr"] = full * rate
            optimiser.step()
