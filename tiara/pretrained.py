"""Loads what a workflow names by folder or Hugging Face name. A shared workflow must never run a model's own code."""

from typing import Any

from packaging.version import Version

# Before this release, a model's config can have its code run in spite of trust_remote_code (CVE-2026-4372, -5241).
SAFE_FROM = "5.5"


def _transformers() -> Any:
    import transformers  # slow to import

    if Version(transformers.__version__) < Version(SAFE_FROM):
        raise RuntimeError(
            f"transformers {transformers.__version__} can be made to run code that comes with a model, so none is loaded. "
            f"Install \"transformers>={SAFE_FROM}\" with ComfyUI's Python, or empty the model's name on this node."
        )
    return transformers


def model(kind: str, name: str) -> Any:
    """`kind` is one of transformers' Auto classes. The weights keep the precision in which they are stored."""
    return getattr(_transformers(), kind).from_pretrained(
        name, trust_remote_code=False, use_safetensors=True, dtype="auto"
    )


def tokenizer(name: str) -> Any:
    return _transformers().AutoTokenizer.from_pretrained(name, trust_remote_code=False)
