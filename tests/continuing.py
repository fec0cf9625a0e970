"""What each window of a long video must have been given, worked out from stock runs and the finished video alone.

A run is as `recording.recorded` writes it. The model's inputs are those of a run's first call.
"""

import torch

# The axis of time, and the entries for each latent frame
TIMED = {
    "c_concat": (2, 1), "vace_context": (3, 1), "camera_conditions": (2, 1), "pose_latents": (2, 1),
    "sam_latents": (2, 1), "control_video": (2, 1), "context_latents.0": (2, 1), "latent": (2, 1), "mask": (2, 1),
}  # fmt: skip
NOISY = {"x", "noise", "sound x", "sound noise"}
# Each of these is checked with the past or the guides.
OWN_CHECK = (
    "sound latent", "sound mask", "denoise_mask", "audio_denoise_mask", "minimax_payload", "keyframe_idxs",
    "guide_attention_entries", "reference_motion", "time_dim_replace",
)  # fmt: skip


def close(a, b, tolerance=1e-4):
    a, b = a.double(), b.double()
    return (
        a.shape == b.shape and bool(((a - b).abs() <= tolerance * (1 + b.abs().max())).all())
        if b.numel()
        else not a.numel()
    )


def inputs_of(run):
    return {key: value for key, value in run.items() if torch.is_tensor(value)} | run["calls"][0]


def frames_of(inputs, key, first, stop):
    """A timed input's part for these latent frames."""
    tensor = inputs[key]
    axis, per_frame = TIMED.get(key) or ((1, 1) if tensor.ndim == 5 else (3, 4))  # or else it is an audio embedding
    axis = 0 if key in ("latent", "mask") and tensor.ndim == 4 else axis
    return tensor.narrow(axis, first * per_frame, (stop - first) * per_frame)


def timed_keys(inputs):
    return {
        key for key in inputs if (key in TIMED or key == "audio_embed") and (key != "c_concat" or inputs[key].ndim == 5)
    }


class Check:
    def __init__(self, kind, form, model, runs, video, sound=None, lead=0, fps=24):
        """`runs` has one for each window. `video` and `sound` are the result, and `lead` its reference frames."""
        self.kind, self.form, self.runs, self.lead, self.fps = kind, form, runs, lead, fps
        self.video = (video[:, :, lead:] if video.ndim == 5 else video.movedim(0, 1)[None]).float()
        self.sound, self.process_in = sound, model.model.process_latent_in
        self.overlap = kind.overlap if form == kind.form else 3

    def start(self, index):
        return index * (self.kind.window - self.overlap)

    def first_window(self, own, clip, whole):
        """`own` are its runs, one for each expert, and `clip` the stock graph's.

        Returns the inputs that the stock graph itself gives otherwise at the whole length, such as an end picture.
        """
        stock, long, stop = inputs_of(clip[0]), inputs_of(whole), self.lead + self.kind.window
        moved = {
            key for key in timed_keys(stock) if not close(frames_of(stock, key, 0, stop), frames_of(long, key, 0, stop))
        }
        if "keyframe_idxs" in stock and not close(
            stock["keyframe_idxs"], long["keyframe_idxs"][:, :, : stock["keyframe_idxs"].shape[2]]
        ):
            moved |= {"keyframe_idxs", "guide_attention_entries", "latent", "mask", "denoise_mask", *NOISY}
        if "sound mask" in stock and not stock["sound mask"].any():  # an encoder sees past the clip's end
            moved |= {"sound latent", "sound mask", "audio_denoise_mask", "sound x", "sound noise"}
        for ours, theirs in zip(own, clip, strict=True):
            assert ours["cfg"] == theirs["cfg"] and len(ours["calls"]) == len(theirs["calls"])
            assert close(ours["sigmas"], theirs["sigmas"])
        pairs = [(inputs_of(own[0]), stock)]
        if not moved:  # then every step of every expert is the same
            pairs += [pair for a, b in zip(own, clip, strict=True) for pair in zip(a["calls"], b["calls"], strict=True)]
        for ours, theirs in pairs:
            for key in ours.keys() | theirs.keys():
                assert key.startswith(tuple(moved)) or close(ours[key], theirs[key]), f"the first window's {key}"
        return moved

    def slices(self, index, clip, whole):
        """Beyond its context, a window has its own part of what the stock graph gives at the whole length."""
        own, stock, long = inputs_of(self.runs[index]), inputs_of(clip), inputs_of(whole)
        first, stop = self.lead + (self.overlap if index else 0), self.lead + self.kind.window
        for key in timed_keys(long):
            expected = frames_of(long, key, self.start(index) + first, self.start(index) + stop)
            assert close(frames_of(own, key, first, stop), expected), f"window {index}'s {key}"
            assert key == "latent" or close(frames_of(own, key, 0, self.lead), frames_of(long, key, 0, self.lead)), key
        for key in stock.keys() - timed_keys(stock) - NOISY - {"c_concat"}:
            assert key.startswith(OWN_CHECK) or close(own[key], stock[key]), f"window {index}'s {key}"
        assert not index or not close(own["noise"], inputs_of(self.runs[index - 1])["noise"])
        if "keyframe_idxs" in long:
            self._guides(index, own, long)
        if "sound latent" in long:
            first, heard = self._sound_span(index)
            for key in long.keys() & {"sound latent", "sound mask"}:
                found = self._by_time(own[key])[heard:]
                assert close(found, self._by_time(long[key])[first + heard :][: len(found)]), f"window {index}'s {key}"

    def _guides(self, index, own, long):
        spots, first = long["latent"][0, 0, 0].numel(), 8 * self.start(index)
        times = long["keyframe_idxs"][0, 0, ::spots]
        inside = (times[:, 1] > first) & (times[:, 0] <= first + 8 * (self.kind.window - 1))
        assert ("keyframe_idxs" in own) == bool(inside.any())
        for key in ("latent", "mask"):
            assert close(own[key][:, :, self.kind.window :], long[key][:, :, -len(times) :][:, :, inside]), (
                f"guides' {key}"
            )
        if inside.any():
            assert close(own["keyframe_idxs"][0, 0, ::spots], (times[inside] - first).clamp_min(0))
            places = long["keyframe_idxs"][0, 1:].unflatten(1, (-1, spots))[:, inside].flatten(1, 2)
            assert close(own["keyframe_idxs"][0, 1:], places)

    def _by_time(self, sound):
        return sound.movedim(3 if self.form == "reference" else 2, 0)

    def _sound_span(self, index):
        """Where a window's sound begins, and how much of it the window before has made."""
        rate, frames = (40, self.start(1) // 5 * 17) if self.form == "reference" else (25, 8 * self.start(1))
        first, before = (round(window * frames / self.fps * rate) for window in (index, index - 1))
        return first, index and before + len(self._by_time(self.runs[index - 1]["sound latent"])) - first

    def past(self, index):
        done = self.start(index) + self.overlap
        own, context = inputs_of(self.runs[index]), self.process_in(self.video[:, :, self.start(index) : done])
        getattr(self, f"_{self.form}")(own, context, done, index)

    def encoded(self, done):
        """The last decoded frames as a stock node would encode them for a new clip."""
        vae = self.kind.vae
        return self.process_in(vae.encode(vae.decode(self.video[:, :, :done])[0, -self.kind.frames(self.overlap) :]))

    def _picture(self, own, context, done, index):
        concat, channels = own["c_concat"][-1:, :, self.lead : self.lead + self.overlap], context.shape[1]
        if concat.shape[1] == channels + 1:  # Hunyuan has its mask last
            picture, mask = concat.split([channels, 1], 1)
        else:
            picture, mask = concat[:, -channels:], concat[:, -channels - 4 : -channels][:, : concat.shape[1] % channels]
        assert close(picture, self.encoded(done)) and (mask == 1).all()

    def _replaced(self, own, context, done, index):
        assert close(own["time_dim_replace"][-1:], self.encoded(done))
        assert own["c_concat"][-1, -1, :, 0, 0].tolist() == [1] + [0] * (self.kind.window - 1)

    def _still(self, own, context, done, index):
        assert close(
            own["c_concat"][-self.kind.window :], self.video[:, :, done - 1].expand(self.kind.window, -1, -1, -1)
        )

    def _control(self, own, context, done, index):
        kept, changed, mask = own["vace_context"][-1:, 0, :, self.lead : self.lead + self.overlap].split(
            [16, 16, 64], 1
        )
        assert close(kept, self.encoded(done)) and not mask.any()
        if set(inputs_of(self.runs[0])["vace_context"][:, 0, 32:].unique().tolist()) == {1}:
            assert close(changed, self.process_in(self.kind.vae.encode(torch.full((5, 64, 128, 3), 0.5))))

    def _clean(self, own, context, done, index):
        self._latents(own, self.encoded(done), done, index)

    def _latents(self, own, context, done, index):
        for call in self.runs[index]["calls"]:
            assert close(call["x"][-1:, :, : self.overlap], context)
        label = own["denoise_mask"] if "denoise_mask" in own else 1 - own["c_concat"]
        assert not label[:, :, : self.overlap].any() and label[:, :, self.overlap].all()
        if self.sound is not None:
            first, heard = self._sound_span(index)
            assert heard > 0 and not own["audio_denoise_mask"][:, :, :heard].any()
            assert close(own["sound x"][-1:, :, :heard], self.sound[:, :, first : first + heard])

    def _motion(self, own, context, done, index):
        assert close(own["reference_motion"][-1:], self.process_in(self.video[:, :, max(0, done - 19) : done]))

    def _posed(self, own, context, done, index):
        """The overlap was cross-faded afterwards, so this compares with its first frame, which changed least."""
        shown = self.runs[index]["calls"][-1]["x"][-1, :, self.lead].flatten()
        fits = [
            torch.corrcoef(torch.stack([shown, frame.flatten()]))[0, 1]
            for frame in self.process_in(self.video)[0].unbind(1)
        ]
        assert max(fits) == fits[self.start(index)] > 0.5

    def _reference(self, own, context, done, index):
        first, heard = self._sound_span(index)
        last = {kind: max(key for key in own if f"cond_{kind}_latents" in key) for kind in ("video", "audio")}
        assert close(own[last["video"]], context) and close(own[last["audio"]], self.sound[..., first : first + heard])
        positions = own["minimax_payload.layout.positions"]
        picture, past_sound, sound, video = (positions[a:b] for a, b in own["minimax_payload.layout.segments"][-4:])
        assert close(picture, video[: len(picture)], 1e-9)
        assert close(past_sound.view(2, -1, 3), sound.view(2, -1, 3)[:, :heard], 1e-9)
