"""One call of the model, and changes to the network that last for that call only."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from comfy.model_base import BaseModel
from torch import Tensor

from ...attention.grid import Attend
from ..report import HostChanged

# (q, k, v, mask, plain) -> the output, or None to leave this attention call as it is
Handler = Callable[[Tensor, Tensor, Tensor, Tensor | None, Attend], Tensor | None]

OVERRIDE = "optimized_attention_override"
SKIPS_ATTENTION = "stg_skip_self_attn"  # how LTX's Spatio-Temporal Guidance marks a block, on hosts that have it


@torch.compiler.disable  # a compiled graph would keep the values of the first call
def _eager(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def network_of(model: BaseModel) -> Any:
    return getattr(model.diffusion_model, "_orig_mod", model.diffusion_model)


@dataclass
class Call:
    model: BaseModel
    x: Tensor
    inputs: dict[str, Any]  # the keyword arguments of apply_model
    undo: ExitStack = field(default_factory=ExitStack)
    intercepted: int = 0
    served: int = 0

    @property
    def options(self) -> dict[str, Any]:
        return self.inputs["transformer_options"]

    def wrap(self, owner: Any, around: Callable[..., Any], name: str = "forward") -> None:
        """Until the call ends, `owner.name(...)` runs `around(original, ...)`."""
        attributes = vars(owner)
        if name in attributes:
            self.undo.callback(attributes.__setitem__, name, attributes[name])
        else:
            self.undo.callback(attributes.pop, name)
        attributes[name] = partial(_eager, around, getattr(owner, name))

    def intercept(self, module: Any, handler: Handler) -> None:
        """Offers `handler` each attention call that `module` makes. Another pack's override serves as its backend."""

        def around(forward: Any, *args: Any, **kwargs: Any) -> Any:
            options = kwargs.get("transformer_options") or {}

            def override(backend: Any, *args: Any, **kwargs: Any) -> Tensor:
                backend = partial(options[OVERRIDE], backend) if OVERRIDE in options else backend
                return self._serve(handler, backend, *args, **kwargs)

            served = self.served
            out = forward(*args, **{**kwargs, "transformer_options": {**options, OVERRIDE: override}})
            if self.served == served and not options.get(SKIPS_ATTENTION):
                raise HostChanged(f"{type(module).__name__} did not make the attention call that TiARA expects")
            return out

        self.intercepted += 1
        self.wrap(module, around)

    def intercept_attribute(self, module: Any, name: str, handler: Handler) -> None:
        """The same for a module that keeps its attention function in an attribute."""
        self.intercepted += 1
        self.wrap(module, partial(self._serve, handler), name)

    def _serve(
        self,
        handler: Handler,
        backend: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        mask: Any = None,
        **kwargs: Any,
    ) -> Tensor:
        def by_head(x: Tensor) -> Tensor:
            return x if x.ndim == 4 else x.unflatten(-1, (heads, -1)).transpose(1, 2)

        def plain(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
            return by_head(backend(q, k, v, heads, mask=mask, **{**kwargs, "skip_reshape": True}))

        out = handler(by_head(q), by_head(k), by_head(v), None if mask is None else _additive(mask, q), plain)
        if out is None:
            return backend(q, k, v, heads, mask=mask, **kwargs)
        self.served += 1
        return out if kwargs.get("skip_output_reshape") else out.transpose(1, 2).flatten(2)


def _additive(mask: Tensor, q: Tensor) -> Tensor:
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    mask = mask[None] if mask.ndim == 2 else mask
    return (mask[:, None] if mask.ndim == 3 else mask).to(q.dtype)
