"""SageAttention 2 and flash-attn 2 for a CPU: the signatures, layouts and limits of those packages, and a few faults."""

import math
import sys
from types import SimpleNamespace

import torch
from comfyui_tiara.tiara.attention import backends

LIES = ["base 2", "forgets the keys' mean", "ignores is_causal", "version 1", "wrong layout", "black", "NaN", "raises"]


def install(monkeypatch, lie=None):
    """Returns a list that gets the number of logits of each call."""
    calls = []

    def attend(q, k, v, causal):
        assert q.dtype in (torch.float16, torch.bfloat16) and all(x.stride(-1) == 1 for x in (q, k, v))
        assert not causal or q.shape[2] == k.shape[2]
        logits = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
        if causal and lie != "ignores is_causal":
            logits += torch.full(logits.shape[-2:], -torch.inf, device=q.device).triu(1)
        calls.append(int(logits.isfinite().sum()))
        return (logits.softmax(-1) @ v.float()).to(q.dtype), logits.logsumexp(-1)

    def as_int8(x):
        step = x.float().abs().amax((-2, -1), keepdim=True) / 127
        return ((x / step).round() * step).to(x.dtype)

    def sageattn(q, k, v, tensor_layout="HND", is_causal=False, sm_scale=None, return_lse=False, **kwargs):
        if lie == "raises":
            raise ValueError("Unsupported CUDA architecture: sm75")
        if tensor_layout == "NHD":
            q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        mean = k.mean(2, keepdim=True)
        out, lse = attend(as_int8(q), as_int8(k - mean), v.to(torch.float8_e4m3fn).to(v.dtype), is_causal)
        if lie != "forgets the keys' mean":
            lse += (q @ mean.mT)[..., 0].float() / math.sqrt(q.shape[-1])
        out = out.transpose(1, 2) if tensor_layout == "NHD" or lie == "wrong layout" else out
        out, lse = out * {"black": 0, "NaN": math.nan}.get(lie, 1), lse / math.log(2) if lie == "base 2" else lse
        return (out, lse) if return_lse and lie != "version 1" else out

    def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, *, return_attn_probs=False):
        out, lse = attend(*(x.transpose(1, 2) for x in (q, k, v)), causal)
        return (out.transpose(1, 2), lse, None) if return_attn_probs else out.transpose(1, 2)

    monkeypatch.setitem(sys.modules, "sageattention", SimpleNamespace(sageattn=sageattn))
    monkeypatch.setitem(sys.modules, "flash_attn", SimpleNamespace(flash_attn_func=flash_attn_func))
    for kernel in (backends.SAGE, backends.FLASH_ATTN):
        monkeypatch.setitem(vars(kernel), "faults", {})
    return calls
