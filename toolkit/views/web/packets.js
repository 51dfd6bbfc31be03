/**
 * Read a packet made by `pages.py`.
 * @param {any} bytes An ArrayBuffer or a view of one.
 * @returns {Promise<any>}
 */
export async function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const size = new DataView(buffer).getUint32(0, true);
  const summed = new Set(); // an array may be named twice

  /** @type {(value: any) => any} */
  const restore = (value) => {
    if (value?.$array === undefined) {
      // A list that begins with text holds no array, and may be very long.
      if (typeof value[0] === "string") return value;
      for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
        if (value[key] && typeof value[key] === "object") value[key] = restore(value[key]);
      }
      return value;
    }
    const start = 4 + size + value.$array;
    if (value.bytes) return new Uint8Array(buffer, start, value.length);
    if (!value.lag) return new Float32Array(buffer, start, value.length);
    const array = new Int32Array(buffer, start, value.length);
    if (!array.length || summed.has(start)) return array;
    summed.add(start);
    for (let i = value.lag; i < array.length; i++) array[i] += array[i - value.lag];
    return array;
  };
  return restore([JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, size)))])[0];
}
