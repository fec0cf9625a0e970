"""The host's real tokenizers, and tiny text encoders with random weights."""

import io
import zlib
from functools import cache

import comfy.sd
import comfy.sd1_clip
import comfy.sdxl_clip
import comfy.utils
import sentencepiece
import torch
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders import cogvideo, hunyuan_image, hunyuan_video, kandinsky5, lt, minimax, wan
from comfyui_tiara.tiara.host.media import demo
from kinds import KINDS
from tiny import randomise

SCRIPT = "a fox $ runs $ $ at night\nan old grey owl $ sits very still $ on a branch $ at dawn"


def pieces(**ids):
    """UMT5 and Gemma keep their vocabulary in their weights, so the host's tokenizers get a small one."""
    model, lines = io.BytesIO(), [SCRIPT.replace("$", ","), "the the the is 0 snowy garden word"] * 20
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=200,
        hard_vocab_limit=False,
        model_type="bpe",
        minloglevel=2,
        **ids,
    )
    return {"spiece_model": model.getvalue()}


CLIP = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
    "projection_dim": 16,
}
T5 = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_heads": 2, "num_layers": 1}
LLM = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_hidden_layers": 4,
}
SMALL = {
    "clip_l": CLIP,
    "clip_g": CLIP,
    "t5xxl": T5,
    "umt5xxl": T5,
    "byt5_small": T5,
    "": T5,
    "llama": LLM,
    "qwen25_7b": LLM,
    "gemma3_12b": LLM,
}


class Gemma(comfy.sd1_clip.SD1ClipModel):
    """LTX-2's encoder without its full-size projection."""

    def __init__(self, device, dtype, model_options):
        super().__init__(device, dtype, model_options, name="gemma3_12b", clip_model=lt.Gemma3_12BModel, layer="last")


ENCODERS = {
    "clip_l": (comfy.sd1_clip.SD1Tokenizer, comfy.sd1_clip.SD1ClipModel),
    "sdxl": (comfy.sdxl_clip.SDXLTokenizer, comfy.sdxl_clip.SDXLClipModel),
    "t5_ltx": (lt.LTXVT5Tokenizer, lt.ltxv_te()),
    "t5_cogvideox": (cogvideo.CogVideoXTokenizer, cogvideo.cogvideo_te()),
    "umt5": (wan.WanT5Tokenizer, wan.te()),
    "llama": (hunyuan_video.HunyuanVideoTokenizer, hunyuan_video.hunyuan_video_clip()),
    "qwen": (hunyuan_video.HunyuanVideo15Tokenizer, hunyuan_image.te()),
    "kandinsky": (kandinsky5.Kandinsky5Tokenizer, kandinsky5.te()),
    "gemma": (lt.LTXAVGemmaTokenizer, Gemma),
    "minimax": (minimax.MiniMaxH3Tokenizer, None),
}


class Echo:
    """A real tokenizer whose 'encoding' has a row for each token, and the tokens themselves beside it."""

    def __init__(self, tokenizer):
        self.tokenize = tokenizer.tokenize_with_weights

    def encode_from_tokens_scheduled(self, tokens):
        return [[torch.zeros(1, sum(map(len, next(iter(tokens.values())))), 1), {"tokens": tokens}]]

    def encode_from_tokens(self, tokens, return_pooled):
        return None, tokens


class Rows:
    """A real tokenizer, and a row for each token that depends on all of them, as a language model's does."""

    def __init__(self, name):
        self.tokenize = echo({"minimax": "minimax", "ltx2": "gemma"}.get(name, "umt5")).tokenize
        self.name = name

    def encode_from_tokens_scheduled(self, tokens):
        ((chunk,),) = tokens.values()
        ids = [-1 if isinstance(token, dict) else token for token, _ in chunk]
        rows = torch.randn(
            1,
            len(ids),
            KINDS[self.name].case.text,
            generator=torch.Generator().manual_seed(zlib.crc32(str(ids).encode())),
        )
        return [[rows, {"minimax_token_tags": (torch.tensor(ids) >= 0).long()} if self.name == "minimax" else {}]]


def vocabulary(name):
    if name == "gemma":
        return pieces(pad_id=0, eos_id=1, bos_id=2, unk_id=3, add_dummy_prefix=False, remove_extra_whitespaces=False)
    return pieces(pad_id=0, eos_id=1, unk_id=2, bos_id=-1) if name == "umt5" else {}


@cache
def echo(name):
    return Echo(demo.load()[1].tokenizer if name == "demo" else ENCODERS[name][0](tokenizer_data=vocabulary(name)))


@cache
def encoder(name):
    options = {f"{key}_model_config": value for key, value in SMALL.items()} | {"dtype": torch.float32}
    with torch.device("meta"):  # a wrong option would silently build the full size, and some have a vision tower
        clip = comfy.sd.CLIP(
            ClipTarget(lambda **_: None, ENCODERS[name][1]),
            model_options=options | {"initial_device": torch.device("meta")},
        )
    for module in list(clip.cond_stage_model.modules()):
        for tower in ("visual", "vision_model", "multi_modal_projector"):
            if hasattr(module, tower):
                delattr(module, tower)
    assert sum(weight.numel() for weight in clip.cond_stage_model.parameters()) < 3e7
    randomise(clip.cond_stage_model.to_empty(device="cpu"))
    clip.tokenizer = echo(name).tokenize.__self__
    return clip
