// The lessons. A test holds each to what its story claims.
import type { Values } from "./values.js";

interface Preset {
  title: string;
  story: string;
  /** The story on the user's own traces. A lesson without one is about its simulated device. */
  fileStory?: string;
  /** Those under `training` are tuned to the simulated device, and do not apply to files. */
  values: Values;
  /** The closer look that it opens. */
  tab?: "epochs" | "traces" | "search";
}

/** On the CPU, so that a whole class sees the same numbers. */
const device = (traces: number, samples: number, noise: number): Values => ({
  "simulated.traces": traces,
  "simulated.samples": samples,
  "simulated.noise": noise,
  engine: "cpu",
});

const EVALUATION_STORY =
  "Drop your own trace files, with or without a key, and all 16 bytes are attacked. The best case trains on until the attack stops improving, so that the device is not overrated.";

const TABLE = {
  unprotected: {
    title: "Unprotected",
    story:
      "A simulated chip with no defence. Within a few epochs, a few dozen traces give the network a key byte. A template needs fewer still.",
    // A gentle learning rate, or the first epoch would leave nothing to watch.
    values: { ...device(24_000, 700, 3), "training.learningRate": 0.00005 },
  },
  masked: {
    title: "Masked",
    story:
      "This simulated chip splits its secret into two random shares. The network first finds nothing, then learns to combine them. The baseline beside it is built for masks.",
    // With the default initialization, the network leaves its plateau within the first epoch.
    values: { ...device(36_000, 280, 0.5), "simulated.masked": true, "training.initialization": "glorot" },
  },
  soft: {
    title: "The paper's soft case",
    story:
      "The paper's settings, on a simulated masked chip of ASCAD's size: three hits in a row stop the training long before epoch 50.",
    fileStory:
      "The paper's settings, on your traces. Press Train: three hits in a row stop the training, on ASCAD long before epoch 50.",
    values: { "simulated.masked": true },
  },
  greedy: {
    title: "Greedy search",
    story:
      "The goal comes first: the key within 100 simulated traces. The first combinations miss it, and the search halts at the one that meets it.",
    fileStory:
      "The paper's Table 2, on your traces. Press Train: the search halts at the first combination whose GE is 0 within v traces, or else shows the closest.",
    values: {
      ...device(9_000, 112, 3),
      // So slow that 50 epochs are too few, and 100 are enough.
      "training.learningRate": 0.000006,
      "stop.case": "greedy",
      "stop.v": 100,
      "stop.persistence": 0.95,
      search: true,
    },
    tab: "search",
  },
  overtraining: {
    title: "Overtraining",
    story:
      "Few simulated traces, and no halt. The training loss keeps falling, but the network ends up needing far more traces than at its best. A template shows that the device is not the reason.",
    fileStory:
      "Your traces, and no halt. Press Train, then Compare the rules under Epochs: see whether the last epoch attacks worse than the best.",
    values: { ...device(6_000, 700, 6), "stop.halt": false },
    tab: "epochs",
  },
  "no-leak": {
    title: "No leak",
    story:
      "This simulated chip leaks nothing. GE wanders, but no epoch is a hit, the baseline finds nothing either, and the verdict is inconclusive.",
    values: { ...device(24_000, 280, 1), "simulated.leak": "none", "training.epochs": 20 },
  },
  "whole-key": {
    title: "The whole key",
    story:
      "This simulated chip leaks all 16 key bytes, each at its own time. Press Audit: the whole key needs more traces than a typical byte. Then pick a byte to train on.",
    values: { ...device(12_000, 800, 3), "simulated.wholeKey": true },
  },
  shifted: {
    title: "Shifted traces",
    story:
      "Each of these simulated traces starts at a random time, which smears the leak. They are aligned before any attack. Train, then set Traces > Align to Off and train again: the key byte needs over ten times the traces.",
    values: { ...device(12_000, 800, 3), "simulated.wholeKey": true, "simulated.jitter": 120, "training.epochs": 20 },
    tab: "traces",
  },
  evaluate: {
    title: "Evaluate my traces",
    story: EVALUATION_STORY,
    fileStory: EVALUATION_STORY,
    values: { "stop.case": "best" },
  },
} satisfies Record<string, Preset>;

export type PresetName = keyof typeof TABLE;
export const PRESETS: Record<PresetName, Preset> = TABLE;
/** Where nothing else is asked for. */
export const FIRST_PRESET: PresetName = "unprotected";
export const PRESET_NAMES = Object.keys(PRESETS) as PresetName[];
