"""How a window is shown its past: in the form that the model was trained on, wherever it has one."""

from collections.abc import Sequence

import comfy.model_base as models
from comfy.model_patcher import ModelPatcher

from ....sampling.plans.blocks import usual_overlap
from ..cutter import Cond
from .base import Continuation
from .concat import ControlFrames, FirstAndLastPicture, Picture, ReplacedPicture, StillPicture, Svi
from .frames import CleanFrames, CleanLatents, GuidingFrame, MotionFrames
from .minimax import ReferenceBlocks
from .posed import PosedFrames

__all__ = ["Continuation", "choose", "takes_clean_frames"]


def takes_clean_frames(model: ModelPatcher) -> bool:
    """Whether the host itself tells this model which frames a noise mask keeps."""
    base = model.model
    labels_time = type(base).process_timestep is not models.BaseModel.process_timestep
    is_cosmos_i2v = isinstance(base, models.CosmosVideo) and base.image_to_video
    return labels_time or is_cosmos_i2v or isinstance(base, models.WAN21_SCAIL2)


def choose(model: ModelPatcher, conds: Sequence[Cond], window: int, svi: bool) -> tuple[type[Continuation], int]:
    """The form, and the latent frames by which its windows usually overlap."""
    base, keys = model.model, {key for cond in conds for key, value in cond.items() if value is not None}
    short = min(2, usual_overlap(window))  # five video frames
    if svi:
        if not (isinstance(base, models.WAN21) and {"concat_latent_image", "concat_mask"} <= keys):
            raise ValueError(
                "SVI's form needs Wan image-to-video with a start picture. Give it one, or set svi to off."
            )
        return Svi, 2
    if isinstance(base, models.MiniMaxH3):
        return ReferenceBlocks, 7 if window >= 22 else 2
    if isinstance(base, models.LTXV | models.LTXAV):
        return CleanLatents, min(4, usual_overlap(window))
    if isinstance(base, models.WAN22_S2V):
        return MotionFrames, 0
    if isinstance(base, models.SVD_img2vid):
        return StillPicture, 1
    if "vace_frames" in keys:
        return ControlFrames, short
    if "time_dim_replace" in keys:
        return ReplacedPicture, 1
    if "guiding_frame_index" in keys:
        return GuidingFrame, 1
    if _takes_start_picture(model, conds):
        if isinstance(base, models.WAN22_Animate):
            return Picture, short
        return FirstAndLastPicture if isinstance(base, models.WAN21) else Picture, 1
    if takes_clean_frames(model):
        return CleanFrames, short
    return PosedFrames, usual_overlap(window)


def _takes_start_picture(model: ModelPatcher, conds: Sequence[Cond]) -> bool:
    base, channels = model.model, model.get_model_object("latent_format").latent_channels
    cond = next((cond for cond in conds if cond.get("concat_latent_image") is not None), None)
    if cond is None:
        is_plain_wan = isinstance(base, models.WAN21) and not isinstance(base, models.WAN21_HuMo)
        return is_plain_wan and base.model_config.unet_config.get("in_dim") == 2 * channels + 4
    image, mask = cond["concat_latent_image"], cond.get("concat_mask")
    if image.ndim != 5:
        return False
    if mask is not None:
        return bool(mask.any())  # if every frame is given, it is a video to edit
    is_fun_control = isinstance(base, models.WAN21) and image.shape[1] == 2 * channels
    return is_fun_control or image.shape[2] == 1
