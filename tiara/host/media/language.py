"""Asks a local language model to split prompts, and frees it again."""

import gc
from collections.abc import Sequence

import comfy.model_management
import comfy.utils

from ... import pretrained
from ...prompts import organize


def ask(name: str, prompts: Sequence[str], components: Sequence[str]) -> list[str]:
    """`name` is a folder, or a name on the Hugging Face hub."""
    try:
        return _answers(name, prompts, components)
    finally:
        gc.collect()
        comfy.model_management.soft_empty_cache()


def _answers(name: str, prompts: Sequence[str], components: Sequence[str]) -> list[str]:
    device = comfy.model_management.text_encoder_device()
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
    comfy.model_management.free_memory(2 * model.get_memory_footprint(), device)
    model.to(device)
    shown = [{"role": "system", "content": organize.rules(components)}]
    for prompt, answer in organize.examples(components):
        shown += [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    answers, progress = [], comfy.utils.ProgressBar(len(prompts))
    for prompt in prompts:
        comfy.model_management.throw_exception_if_processing_interrupted()
        chat = [*shown, {"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, enable_thinking=False, return_dict=True, return_tensors="pt"
        ).to(device)
        room = len(tokenizer(prompt)["input_ids"]) + 4 * len(components)
        out = model.generate(**inputs, max_new_tokens=room, do_sample=False, repetition_penalty=1.0)
        answers.append(tokenizer.decode(out[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
        progress.update(1)
    return answers
