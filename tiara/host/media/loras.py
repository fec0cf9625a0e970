"""The LoRAs that a script names, found through the host's model folders only."""

from pathlib import PurePosixPath

import comfy.sd
import comfy.utils
import folder_paths
from comfy.model_patcher import ModelPatcher

from ...prompts.lines import Line, ScriptError


def find(typed: str, line: Line) -> str:
    """The host's name for it. The folder and the extension may be left out."""
    wanted, found = typed.replace("\\", "/").casefold(), []
    for name in folder_paths.get_filename_list("loras"):
        path = PurePosixPath(name.replace("\\", "/").casefold())
        if wanted in (str(path), str(path.with_suffix(""))):
            return name
        found += [name] * (wanted in (path.name, path.stem))
    if len(found) > 1:
        raise ScriptError(line, f"{len(found)} LoRAs are called {typed}. Write the folder too, as in {found[0]}.")
    if not found:
        raise ScriptError(line, f"there is no LoRA called {typed} in models/loras. Put it there, or remove the tag.")
    return found[0]


def path_of(name: str) -> str:
    return folder_paths.get_full_path_or_raise("loras", name)


def applied(model: ModelPatcher, name: str, strength: float) -> ModelPatcher:
    weights = comfy.utils.load_torch_file(path_of(name), safe_load=True)
    patched = comfy.sd.load_lora_for_models(model, None, weights, strength, 0)[0]
    if sum(map(len, patched.patches.values())) == sum(map(len, model.patches.values())):
        raise ValueError(f"The LoRA {name} fits no layer of this model. Name one that was made for it.")
    return patched
