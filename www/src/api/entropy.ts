// Computes a guessing entropy curve, with the attacks split across workers.
import { transfer } from "comlink";
import { getNavigator, withRunThread } from "../threads/pools.js";
import type { EntropyArrays } from "../workers/run.js";
import { startTask } from "./events.js";
import { toJson } from "./json.js";
import type { Curve, EntropyInput, WorkEvent } from "./types.js";

/** Each worker scores every prediction, so a second worker is faster only from about this attack count. */
const MIN_PARALLEL_ATTACKS = 32;
const ARRAY_TYPES = {
  logProbabilities: Float32Array,
  plaintexts: Uint8Array,
  ciphertexts: Uint8Array,
  keys: Uint8Array,
  orders: Uint32Array,
};

/** Refilling an existing array is ten times faster than writing to newly allocated memory. */
const bufferPool: WeakRef<EntropyArrays>[] = [];

function copyArrays(inputs: Record<string, ArrayLike<number> | undefined>): EntropyArrays {
  const reusable = bufferPool.pop()?.deref() ?? {};
  const arrays: EntropyArrays = {};
  for (const [name, Type] of Object.entries(ARRAY_TYPES)) {
    const [values, buffer] = [inputs[name], reusable[name]];
    if (!values) continue;
    const array = buffer && buffer.length === values.length ? buffer : new Type(values.length);
    array.set(values);
    arrays[name] = array;
  }
  return arrays;
}

/**
 * Computes guessing entropy from external predictions. Rejects NaN. The arrays are copied synchronously, so the caller
 * may reuse them.
 */
export function guessingEntropy(input: EntropyInput): Promise<Curve> {
  return startTask<Curve, WorkEvent>(async (context) => {
    const { logProbabilities = [], plaintexts, ciphertexts, keys = [], orders, ...settings } = { ...input };
    const json = toJson(settings);
    const partCount = (settings.attacks ?? 0) >= MIN_PARALLEL_ATTACKS && getNavigator().hardwareConcurrency > 1 ? 2 : 1;
    const tallyPart = async (_: unknown, part: number): Promise<Float64Array> => {
      const arrays = copyArrays({ logProbabilities, plaintexts, ciphertexts, keys, orders });
      const buffers = Object.values(arrays).map((array) => array.buffer);
      const [tally, reusable] = await withRunThread(context, (worker) =>
        worker.tallyAttacks(json, transfer(arrays, buffers), part, partCount),
      );
      bufferPool.push(new WeakRef(reusable));
      return tally;
    };
    const tallies = await Promise.all(Array.from({ length: partCount }, tallyPart));
    return withRunThread(context, (worker) => worker.poolTallies(tallies));
  }).report;
}
