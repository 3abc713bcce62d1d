import gifenc from 'gifenc';
import { draw } from './picture.ts';

const { GIFEncoder, applyPalette, quantize } = gifenc;

const unchanged = 63;

/** An animated GIF of `{ svg, ms }` frames. Each holds only the pixels that differ from the one before. */
export function encodeRecording(frames) {
  const images = frames.map(({ svg }) => draw(svg));
  const { width, height } = images[0];
  const pixels = images.map((image) => new Uint8Array(image.pixels));
  const sample = new Uint8Array(Buffer.concat(pixels.filter((_, at) => at % 6 === 0)));
  const palette = quantize(sample, unchanged);
  const gif = GIFEncoder();
  let before = null;
  pixels.forEach((rgba, at) => {
    const indices = applyPalette(rgba, palette);
    const changes = before ? indices.map((index, pixel) => (index === before[pixel] ? unchanged : index)) : indices;
    const table = at === 0 ? { palette: [...palette, [0, 0, 0]] } : { transparent: true, transparentIndex: unchanged };
    gif.writeFrame(changes, width, height, { ...table, delay: frames[at].ms, dispose: 1 });
    before = indices;
  });
  gif.finish();
  return gif.bytes();
}
