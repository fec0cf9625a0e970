"""Asks a local language model to split prompts, and frees it again."""

import gc
from collections.abc import Sequence

import comfy.model_management
import comfy.utils
import torch
from comfy.model_patcher import ModelPatcher

from ... import pretrained
from ...prompts import organize
from ..report import notify

WORKING_MEMORY = 2**30  # bytes, beside the weights


def ask(name: str, prompts: Sequence[str], components: Sequence[str]) -> list[str]:
    """`name` is a folder, or a name on the Hugging Face hub."""
    try:
        return _answers(name, prompts, components)
    finally:
        gc.collect()
        comfy.model_management.soft_empty_cache()


def _loaded(model: torch.nn.Module) -> ModelPatcher:
    """The host makes room for the model, and forgets it when it is freed. Its layers cannot be loaded in part."""
    device, cpu = comfy.model_management.text_encoder_device(), torch.device("cpu")
    size = comfy.model_management.module_size(model)
    if device != cpu and size + WORKING_MEMORY > comfy.model_management.get_total_memory(device):
        notify([f"The language model ({size / 1e9:.1f} GB) does not fit the card, so it runs on the CPU."])
        device = cpu
    patcher = ModelPatcher(torch.nn.Sequential(model), device, cpu)  # the host sets `device`, which is read-only here
    comfy.model_management.load_models_gpu([patcher], memory_required=WORKING_MEMORY, force_full_load=True)
    return patcher


def _answers(name: str, prompts: Sequence[str], components: Sequence[str]) -> list[str]:
    try:
        tokenizer = pretrained.tokenizer(name)
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template")
        model = pretrained.model("AutoModelForCausalLM", name)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The language model {name} could not be loaded ({str(error).splitlines()[0]}). "
            "Give the folder or Hugging Face name of an instruction-tuned chat model."
        ) from error
    patcher = _loaded(model)
    shown = [{"role": "system", "content": organize.rules(components)}]
    for prompt, answer in organize.examples(components):
        shown += [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    answers, progress = [], comfy.utils.ProgressBar(len(prompts))
    for prompt in prompts:
        comfy.model_management.throw_exception_if_processing_interrupted()
        chat = [*shown, {"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, enable_thinking=False, return_dict=True, return_tensors="pt"
        ).to(patcher.load_device)
        room = len(tokenizer(prompt)["input_ids"]) + 4 * len(components)
        out = model.generate(**inputs, max_new_tokens=room, do_sample=False, repetition_penalty=1.0)
        answers.append(tokenizer.decode(out[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
        progress.update(1)
    return answers
