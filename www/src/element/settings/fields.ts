// Defines every setting of the page, keyed by its API path. Forms, links and attributes all use this table.
// Rust validates the limits, and reports the path in its errors.

export interface Field {
  label: string;
  help?: string;
  /** A field without `kind` or `options` is numeric. */
  kind?: "switch" | "range";
  /** Maps each value to its label. */
  options?: Record<string, string>;
  /** The value is an array. */
  isList?: boolean;
  /** Describes the meaning of an empty value. If undefined, a value is required. */
  placeholder?: string;
  /** If undefined, only integers are valid. */
  step?: number;
}

const MODELS = { v1: "Model_v1", v2: "Model_v2", jitter: "Jitter model" };
const INITIALIZATIONS = { "hamming-weight": "Hamming weight", glorot: "Glorot (the paper's)" };
const OPTIMIZERS = { rmsprop: "RMSprop", adam: "Adam" };
const SCHEDULES = { "one-cycle": "One Cycle", constant: "Constant" };

const FIELD_DEFINITIONS = {
  seed: { label: "Seed" },
  engine: { label: "Engine", options: { auto: "Automatic", webgpu: "WebGPU", cpu: "CPU" } },
  kernels: {
    label: "Kernels",
    options: { fused: "Fused", burn: "burn's own" },
    help: "burn's own layers and autodiff are slower.",
  },
  align: {
    label: "Align",
    options: { auto: "If shifted", off: "Off" },
  },
  "seeds.weights": { label: "Seed of the weights", placeholder: "the seed" },
  "seeds.attacks": { label: "Seed of the attacks", placeholder: "the seed" },
  "seeds.device": { label: "Seed of the device", placeholder: "the seed" },
  shuffleLabels: { label: "Shuffle the labels", kind: "switch", help: "A control: it should find nothing." },

  "simulated.masked": { label: "Masked", kind: "switch", help: "Splits the secret into two random shares." },
  "simulated.wholeKey": {
    label: "All 16 bytes",
    kind: "switch",
    help: "Each byte leaks in its own stretch of the trace.",
  },
  "simulated.noise": { label: "Noise", step: 0.1, help: "As a multiple of what one bit draws." },
  "simulated.jitter": { label: "Jitter", help: "Shifts each trace by up to this many samples." },
  "simulated.leak": { label: "Leaks", options: { key: "The target", plaintext: "The plaintext", none: "Nothing" } },
  "simulated.byte": { label: "Leaking byte", placeholder: "target's" },
  "simulated.traces": { label: "Traces" },
  "simulated.samples": { label: "Samples per trace" },

  "subset.train": { label: "Train", kind: "range", placeholder: "auto" },
  "subset.validation": { label: "Validation", kind: "range", placeholder: "auto" },
  "subset.test": { label: "Test", kind: "range", placeholder: "auto" },
  "subset.samples": { label: "Samples", kind: "range", placeholder: "auto" },

  "target.byte": { label: "Key byte" },
  "target.value": {
    label: "Value",
    options: { sbox: "First S-box", "last-round": "Last round", "last-sbox": "Last S-box" },
  },
  "target.leakage": {
    label: "Classes",
    options: { identity: "Identity (256)", "hamming-weight": "Hamming weight (9)", bit: "One bit (2)" },
  },
  "target.bit": { label: "Bit", help: "0 is the least significant." },

  "training.model": { label: "Model", options: MODELS },
  "training.initialization": {
    label: "Initialization",
    options: INITIALIZATIONS,
    help: "The output layer's first weights. With Glorot's, many seeds never learn a masked device.",
  },
  "training.epochs": { label: "Maximum epochs" },
  "training.batchSize": { label: "Batch size" },
  "training.optimizer": { label: "Optimiser", options: OPTIMIZERS },
  "training.learningRate": { label: "Learning rate", step: 0.001 },
  "training.schedule": { label: "Schedule", options: SCHEDULES },

  "stop.case": { label: "Case", options: { soft: "Soft", greedy: "Greedy", best: "Best" } },
  "stop.w": { label: "w", step: 0.5, help: "The highest GE that is inside the area of hit." },
  "stop.v": { label: "v", placeholder: "by the curve", help: "The number of traces at which the area starts." },
  "stop.persistence": {
    label: "Persistence",
    step: 0.01,
    help: "The fraction of the curve that must stay in the area for a hit.",
  },
  "stop.patience": { label: "Patience", placeholder: "default", help: "This many hits in a row stop the training." },
  "stop.attackTraces": { label: "Traces per attack", placeholder: "auto" },
  "stop.attacks": { label: "Attacks per epoch" },
  "stop.step": { label: "Traces between points" },
  "stop.finalAttacks": { label: "Attacks on the test set" },
  "stop.finalTraces": { label: "Traces per test attack", placeholder: "up to 5,000" },
  "stop.monitor": {
    label: "Stop by",
    options: { validation: "Validation set", test: "Test set" },
    help: "The paper stops by the test set, which flatters the result: the same traces then choose the epoch and judge it.",
  },
  "stop.halt": { label: "Halt when the rule fires", kind: "switch" },

  search: { label: "Train runs the grid search", kind: "switch" },
  workers: { label: "Workers", placeholder: "auto" },
  "grid.model": { label: "Models", options: MODELS, isList: true },
  "grid.initialization": { label: "Initializations", options: INITIALIZATIONS, isList: true },
  "grid.batchSize": { label: "Batch sizes", isList: true },
  "grid.epochs": { label: "Epoch counts", isList: true },
  "grid.optimizer": { label: "Optimisers", options: OPTIMIZERS, isList: true },
  "grid.learningRate": { label: "Learning rates", step: 0.001, isList: true },
  "grid.schedule": { label: "Schedules", options: SCHEDULES, isList: true },
} satisfies Record<string, Field>;

export type Path = keyof typeof FIELD_DEFINITIONS;
export const FIELDS: Record<Path, Field> = FIELD_DEFINITIONS;
export const PATHS = Object.keys(FIELDS) as Path[];

export const getGroupPaths = (group: string): Path[] => PATHS.filter((path) => path.startsWith(`${group}.`));

/** Rule settings are those that can change after training. */
export const isRulePath = (path: string): boolean => /^stop\.(case|w|v|persistence|patience)$/.test(path);
export const isSubsetPath = (path: string): boolean => path.startsWith("subset.");
export const isSearchPath = (path: string): boolean => /^(grid\.|workers$|search$)/.test(path);
/** An audit detects its own targets and always uses the best case, so those paths are excluded. */
export const isAuditPath = (path: string): boolean =>
  /^((simulated|subset|training|seeds)\.|(align|engine|seed)$|stop\.(attack|final|step))/.test(path);
/** Matches the settings that determine a simulated device's traces. */
export const isDevicePath = (path: string): boolean => /^(simulated\.|seed$|seeds\.device$)/.test(path);

/** Returns the display label of `value`. */
export const getOptionLabel = (path: Path, value: string): string => FIELDS[path].options?.[value] ?? value;

/** API messages identify a setting by its path; the page displays its label instead. */
export const replacePathsWithLabels = (message: string): string =>
  message.replace(/(?:The setting )?\b([a-z]+\.[a-z]\w*|(?<=The setting )\w+)\b/gi, (match, path: string) =>
    Object.hasOwn(FIELDS, path) ? `“${FIELDS[path as Path].label}”` : match,
  );
