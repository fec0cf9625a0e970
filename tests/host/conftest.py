import os

import comfy.cli_args
import pytest
import torch
from on_gpu import ReferencesFollow

# Read when the host's model code is imported.
comfy.cli_args.args.cpu = not os.environ.get("TEST_ON_GPU")
comfy.cli_args.args.force_fp32 = True
torch.backends.cudnn.allow_tf32 = False  # its convolutions are a thousand times coarser than float32's


@pytest.fixture(autouse=not comfy.cli_args.args.cpu)
def references_follow():
    with ReferencesFollow("cuda"):
        yield


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    import folder_paths

    monkeypatch.setattr(folder_paths, "output_directory", str(tmp_path / "output"))
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path / "temp"))


@pytest.fixture(autouse=True)
def unloaded():
    yield
    import comfy.model_management

    comfy.model_management.unload_all_models()
    comfy.model_management.current_loaded_models.clear()
