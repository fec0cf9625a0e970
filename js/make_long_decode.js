// @ts-check
// Puts Decode Long in the place of the decoders and Create Video.

import { output } from "./make_long_editing.js";

/**
 * @typedef {import("./make_long_reading.js").Node} Node
 * @typedef {import("./make_long_editing.js").Edit} Edit
 * @typedef {{creator: Node, decoder: Node}} Ending  a Create Video that gets a decoder's frames as they are
 */

/** @param {Node} node */
export const isDecoder = (node) => /^VAEDecode(Tiled)?$/.test(node.type);

/** Decode Long writes 8 bits. @param {Node[]} decoders @returns {Ending[]} */
export const endingsOf = (decoders) =>
  decoders.flatMap((decoder) =>
    decoder.all
      .filter((node) => node.type === "CreateVideo" && node.wire("images")?.node === decoder && !(node.value("bit_depth") > 8))
      .map((creator) => ({ creator, decoder })),
  );

/** Decode Long takes the picture and the sound in one latent. @param {Edit} edit @param {Node} video @param {Node} sound  their decoders */
function bothTracks(edit, video, sound) {
  const from = video.wire("samples")?.node;
  if (!from || video.shares("samples", sound)) return edit.given(video.shown, "samples");
  if (from.type === "LTXVSeparateAVLatent" && from === sound.wire("samples")?.node) return edit.given(from.shown, "av_latent");
  const tracks = { video_latent: edit.given(video.shown, "samples"), audio_latent: edit.given(sound.shown, "samples") };
  return output(edit.add("LTXVConcatAVLatent", video.shown, tracks));
}

/** @param {Edit} edit @param {Ending} ending @param {Node} sampler @param {import("./make_long_editing.js").End} [fps]  Story's */
export function addDecodeLong(edit, { creator, decoder }, sampler, fps) {
  const sound = creator.wire("audio")?.node;
  const inputs =
    sound && /^(VAEDecodeAudio|LTXVAudioVAEDecode)$/.test(sound.type) && sound.needs(sampler)
      ? { samples: bothTracks(edit, decoder, sound), audio_vae: edit.given(sound.shown, sound.wired("VAE")[0]) }
      : { samples: edit.given(decoder.shown, "samples"), audio: edit.given(creator.shown, "audio") };
  const own = edit.given(creator.shown, "fps");
  const node = edit.add("TiARA_DecodeLong", creator.shown, { ...inputs, vae: edit.given(decoder.shown, "vae"), fps: own.slot ? own : (fps ?? own) });
  edit.move(output(creator.shown), output(node));
}
