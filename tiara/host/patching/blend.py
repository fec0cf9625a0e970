"""PromptBlend on the host: the text that each frame, moment of sound, noise level and layer reads."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ...attention.streams import Choice
from ...prompts import align, speech
from ...prompts.schedule import Mix
from ...sampling.timeline import TimeGrid
from ..models import Adapter
from ..models.text import FrameTexts, Text
from .frames import Frames
from .scenes import Blend, Scene


@dataclass(eq=False)
class BlendedTexts:
    """A blend's texts for one video."""

    blend: Blend
    grid: TimeGrid
    _encoded: dict[Mix, Scene] = field(default_factory=dict)
    _prepared: dict[Scene, Text] = field(default_factory=dict)
    _spoken_in: dict[int, range] = field(default_factory=dict)  # by scene: the written frames of one window

    def encode_transitions(self, latents: int) -> None:
        """Done before the video model is loaded, so that it and the text encoder need not take turns."""
        if self.blend.on_inputs and (encode := self.blend.prompts.encode_mix):
            mixes = {self.blend.schedule.mix(self.grid.video_frame(latent), True, True) for latent in range(latents)}
            self._encoded = {mix: Scene(encode(mix)) for mix in sorted(mixes) if mix.weight}

    def place_dialogue(self, windows: Sequence[range]) -> list[str]:
        """Gives each scene's dialogue to one of these stretches of latent frames. Returns notices."""
        prompts, notices = self.blend.prompts, []
        spans = [
            range(self.grid.frames_in(own.start) * bool(own.start), self.grid.frames_in(own.stop)) for own in windows
        ]
        ends = [*(hold.start for hold in prompts.holds[1:]), spans[-1].stop]
        for index, (scene, hold, end) in enumerate(zip(prompts.scenes, prompts.holds, ends, strict=True)):
            if scene.speech:
                chosen, room = speech.window_for(range(hold.start * bool(index), end), scene.speech, spans)
                self._spoken_in[index] = windows[chosen]
                if 0 < room < scene.speech:
                    notices.append(
                        f"{hold.line}: its dialogue takes about {scene.speech / prompts.fps:.1f} s, and one window has "
                        f"{room / prompts.fps:.1f} s of this scene. Lengthen the scene, or spread its lines over several."
                    )
        return notices

    def scene(self, index: int, frames: Frames) -> Scene:
        scene = self.blend.prompts.scenes[index]
        return scene.silent if scene.silent and self._spoken_in.get(index, frames.written) != frames.written else scene

    def _mix(self, time: int, frames: Frames, in_steps: bool = True, in_layers: bool = True) -> Mix:
        if frames.times:
            time = min(max(time, frames.times.start), frames.times.stop - 1)
        return self.blend.schedule.mix(time, in_steps, in_layers)

    def reading(self, frames: Frames) -> list[Any]:
        """All of the blend that these frames depend on, whatever their place in the video."""
        if scene := self.only_scene(frames):
            return [scene.conditioning]
        times = range(self.grid.video_frame(frames.indices[0]), self.grid.video_frame(frames.indices[-1]) + 1)
        mixes = [self._mix(time, frames, inside, inside) for time in times for inside in (False, True)]
        indices = sorted({index for mix in mixes for index in (mix.first, mix.first + bool(mix.weight))})
        scenes = [replace(self.scene(index, frames), silent=None) for index in indices]
        encoded = [self._encoded.get(mix) for mix in dict.fromkeys(mixes)]
        settings = self.blend.steps, self.blend.from_layer, self.blend.prompts.repeats
        return [scenes, [(indices.index(mix.first), mix.weight) for mix in mixes], encoded, settings]

    def first_scene(self, frames: Frames) -> Scene:
        return self.scene(self._mix(self.grid.video_frame(min(frames.indices)), frames).first, frames)

    def only_scene(self, frames: Frames) -> Scene | None:
        """The one that all of these frames read at every step and layer, if there is one."""
        times = (self.grid.video_frame(index) for index in (min(frames.indices), max(frames.indices)))
        mixes = [self._mix(time, frames, inside, inside) for time in times for inside in (False, True)]
        first, last = min(mix.first for mix in mixes), max(mix.first + bool(mix.weight) for mix in mixes)
        scenes = {self.scene(index, frames) for index in range(first, last + 1)}
        return scenes.pop() if len(scenes) == 1 else None

    def mixes(self, sampling: Any, frames: Frames) -> tuple[tuple[Mix, ...], tuple[Mix, ...]]:
        """Each latent frame's mix below `from_layer`, and from it on."""
        inside = self.blend.steps.holds(sampling, frames.sigmas)
        times = [self.grid.video_frame(index) for index in frames.indices]
        early, late = (
            tuple(self._mix(time, frames, flag, decoder) for time, flag in zip(times, inside, strict=True))
            for decoder in (False, True)
        )
        return early, late

    def sound_mixes(self, frames: Frames, count: int) -> list[Mix]:
        """For each of the `count` latents of a window's sound. Dialogue is never blended: its scene ends at a cut."""
        grid, scenes, mixes = self.grid, self.blend.prompts.scenes, []
        length = grid.frames_in(len(frames.indices))
        for latent in range(count):
            within = int((latent + 0.5) * length / count)
            place = grid.latents_for(within) if within else 0  # the latent frame that holds it
            mix = self._mix(grid.video_frame(frames.indices[place]) - grid.video_frame(place) + within, frames)
            may_speak = any(scene.speech != 0 for scene in scenes[mix.first : mix.first + 2])
            mixes.append(Mix(mix.first) if may_speak else mix)
        return mixes

    def for_call(self, adapter: Adapter, frames: Frames) -> FrameTexts:
        from_layer = adapter.decoder_start() if self.blend.from_layer is None else self.blend.from_layer
        early, late = (
            [mixes[f] for f in adapter.token_frames()]
            for mixes in self.mixes(adapter.call.model.model_sampling, frames)
        )
        early = late if from_layer == 0 else early
        late = early if from_layer >= len(adapter.blocks()) else late
        streams = _Streams(self, adapter, frames)
        choices = {mix: streams.for_picture(mix) for mix in dict.fromkeys([*early, *late])}
        sound = [streams.read_apart(mix) for mix in self.sound_mixes(frames, adapter.sound_latents)]
        return FrameTexts(
            streams.texts, [choices[mix] for mix in early], [choices[mix] for mix in late], from_layer, sound
        )

    def encoded_mix(self, mix: Mix) -> Scene | None:
        return self._encoded.get(mix)

    def text(self, scene: Scene, adapter: Adapter) -> Text:
        device = adapter.call.x.device
        if scene in self._prepared:
            return self._prepared[scene].to(device)
        raw = Text.of(scene.conditioning).to(device)
        text = adapter.prepare_text(raw, scene.conditioning[0][1])
        if text is not raw:
            self._prepared[scene] = text.to(torch.device("cpu"))
        return text


class _Streams:
    """Gathers the texts that one call needs, each once."""

    def __init__(self, source: BlendedTexts, adapter: Adapter, frames: Frames) -> None:
        self.source, self.adapter, self.frames = source, adapter, frames
        self.texts: list[Text] = []
        self._places: dict[Hashable, int] = {}
        self._loaded: dict[Scene, Text] = {}

    def _text(self, scene: Scene) -> Text:
        if scene not in self._loaded:
            self._loaded[scene] = self.source.text(scene, self.adapter)
        return self._loaded[scene]

    def _place(self, key: Hashable, text: Text) -> int:
        if key not in self._places:
            self._places[key] = len(self.texts)
            self.texts.append(text)
        return self._places[key]

    def _scenes(self, mix: Mix) -> tuple[Scene, Scene]:
        return self.source.scene(mix.first, self.frames), self.source.scene(mix.first + bool(mix.weight), self.frames)

    def read_apart(self, mix: Mix) -> Choice:
        """Both prompts are read as they are, and what is read is mixed."""
        first, second = (self._place(scene, self._text(scene)) for scene in self._scenes(mix))
        return Choice(first, second, mix.weight)

    def for_picture(self, mix: Mix) -> Choice:
        """Where the two prompts' components can meet, a frame reads one text that lies between them."""
        first, second = self._scenes(mix)
        if first is second:
            return self.read_apart(mix)
        if encoded := self.source.encoded_mix(mix):
            text = self._text(encoded)
        elif first.is_padded and second.is_padded:
            text = self._text(first).towards(self._text(second), mix.weight)
        elif first.rows and second.rows and self.adapter.weighs_tokens:
            pairs = align.pairs(first.rows, second.rows, self.source.blend.prompts.repeats)
            text = self._text(first).aligned_towards(self._text(second), pairs, mix.weight)
        else:
            return self.read_apart(mix)
        place = self._place(mix, text)
        return Choice(place, place)
