"""The attention kernels that the user chose, in the order in which ComfyUI would try them."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

import comfy.ldm.modules.attention as host
import comfy.model_management
import comfy.ops
import torch

from ...attention.backends import CPU, FLASH_ATTN, SAGE, TORCH, Backend
from ..models.call import OVERRIDE
from ..report import notify


def _report(notice: str) -> None:
    notify([notice])


@cache
def _suits_triton() -> bool:
    """On a card that Triton does not support, its compiler can end the process, which no check could catch."""
    if not (comfy.model_management.is_nvidia() and find_spec("triton")):
        return False
    cards = comfy.model_management.get_all_torch_devices()
    return all(torch.cuda.get_device_capability(card) >= (8, 0) for card in cards)


def chosen(options: dict[str, Any]) -> Backend:
    """Neither the host's attention functions nor an override give the log-sum-exp, so their names tell the kernel."""
    name = getattr(options.get(OVERRIDE, host.optimized_attention), "__name__", "").lower()
    own = [kernel for word, kernel in (("sage", SAGE), ("flash", FLASH_ATTN)) if word in name]
    order = [each.name for each in getattr(comfy.ops, "SDPA_BACKEND_PRIORITY", ())] or list(TORCH)
    kernels = (*own, *(TORCH[each] for each in order if each in TORCH), CPU)
    wish = os.environ.get("TIARA_TRITON")
    return Backend(kernels, _report, triton=wish == "1" if wish else _suits_triton())


def tell_if_passed_over(options: dict[str, Any], backend: Backend) -> None:
    if OVERRIDE in options and backend.kernels[0] not in (SAGE, FLASH_ATTN):
        _report(
            "Another node replaces this model's attention. It is not used where TiARA Attention reweights, nor where "
            "several prompts share the self-attention. To keep it for more of the run, narrow TiARA's steps or layers."
        )
