"""Calls nodes in process, as the server would."""

from typing import Any

import torch
from comfy.cli_args import args

args.cpu |= not torch.accelerator.is_available()  # read when ComfyUI's model code is imported
args.use_pytorch_cross_attention = True  # on a CPU the host's default is far slower, which would flatter us

import comfy.utils  # noqa: E402

comfy.utils.set_progress_bar_enabled(False)


def node(kind: Any, **inputs: Any) -> Any:
    """The node's first output. Widgets that are not given take their defaults."""
    widgets = kind.define_schema().inputs
    defaults = {widget.id: widget.default for widget in widgets if getattr(widget, "default", None) is not None}
    return kind.execute(**defaults | inputs).args[0]


def ksampler(
    model: Any,
    positive: Any,
    negative: Any,
    latent: dict[str, Any],
    seed: int,
    steps: int,
    cfg: float,
    sampler: str = "euler",
) -> dict[str, Any]:
    import nodes  # the host's

    return nodes.KSampler().sample(model, seed, steps, cfg, sampler, "simple", positive, negative, latent)[0]


def random_wan(**config: int) -> Any:
    import comfy.model_management
    import comfy.model_patcher
    import comfy.supported_models

    kind = comfy.supported_models.WAN21_T2V
    settings = kind(kind.unet_config | config)
    device = comfy.model_management.get_torch_device()
    settings.set_inference_dtype(torch.float32 if args.cpu else torch.float16, None)
    model = settings.get_model({}, device=device)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.02)
    return comfy.model_patcher.ModelPatcher(model, device, torch.device("cpu"))
