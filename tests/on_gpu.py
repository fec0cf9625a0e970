"""The tests keep their references on the CPU. With the models on a GPU, those follow them there."""

import traceback
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

TESTS = Path(__file__).resolve().parent


def _is_called_by_a_test():
    files = (Path(frame.filename).resolve() for frame in reversed(traceback.extract_stack()))
    ours = (file for file in files if file.is_relative_to(TESTS.parent) and ".sandbox" not in file.parts)
    return next(file for file in ours if file.name != "on_gpu.py").is_relative_to(TESTS)


class ReferencesFollow(TorchFunctionMode):
    """Where the pack itself mixes devices, it still fails."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        try:
            return function(*args, **kwargs or {})
        except RuntimeError as error:
            mixes_devices = "device" in str(error) or "should be the same" in str(error)
            if not (mixes_devices and _is_called_by_a_test()):
                raise
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to(self.device), (args, kwargs or {}))
        return function(*args, **kwargs)
