// The API's input and event types. Rust's output types are generated.
import type * as Rust from "../../generated/types/index.js";

export type {
  Attack,
  Audit,
  AuditedByte,
  Case,
  Cause,
  Comparison,
  Count,
  Curve,
  EngineTest,
  Epoch,
  Inspection,
  Leaks,
  Mapping,
  Method,
  Plan,
  Preview,
  Report,
  Spread,
  Stint,
  Verdict,
  Warning,
} from "../../generated/types/index.js";

export type Device = Partial<Rust.Device>;
export type Subset = Partial<Rust.Subset>;
export type Target = Partial<Rust.Target>;
export type Training = Partial<Rust.Training>;
export type Stop = Partial<Rust.Stop>;
/** The fields of `Stop` that can change after training. */
export type Rule = Pick<Stop, "case" | "w" | "v" | "persistence" | "patience">;

export interface FileData {
  files: File[];
  mapping?: Rust.Mapping;
}
export type LocalData = FileData | { simulated: Device };
export type Data = LocalData | { url: string; mapping?: Rust.Mapping };

export interface Settings extends Partial<
  Pick<Rust.Settings, "align" | "engine" | "kernels" | "seed" | "shuffleLabels">
> {
  data: Data;
  seeds?: Partial<Rust.Seeds>;
  subset?: Subset;
  target?: Target;
  training?: Training;
  stop?: Stop;
}

export interface AuditSettings extends Omit<Settings, "target" | "kernels" | "shuffleLabels"> {
  /** Defaults to all 16 bytes. */
  bytes?: number[];
  /** If false, only the closed-form attacks run. */
  networks?: boolean;
  /** An exported profile, used for the attack instead of training. */
  profile?: Blob;
  workers?: number;
}

export type AuditEvent =
  | DownloadEvent
  /** `share` is the completed fraction of the stage that `text` names. */
  | { type: "loading"; text: string; share: number }
  /** The current state of the audit. */
  | { type: "report"; report: Rust.Audit };

export interface AuditRun extends Run<Rust.Audit, AuditEvent> {
  /** Stops early. `report` then resolves with the partial results. */
  stop(): void;
  /** Exports the trained profile as a safetensors file, after the audit has ended. */
  profile(): Promise<Blob>;
}

/** Settings are varied in the order written, the last fastest. */
export type Grid = { [Name in keyof Training]?: Training[Name][] };

export interface SearchSettings extends Settings {
  grid?: Grid;
  workers?: number;
}

export interface SearchReport extends Rust.SearchSummary {
  combinations: Rust.Training[];
  /** In grid order, ending with the run that met the goal, if any. */
  runs: Rust.Report[];
}

export interface EntropyInput extends Partial<Pick<Rust.Stop, "attackTraces" | "attacks" | "step">> {
  /** N x classes. */
  logProbabilities: Float32Array;
  /** N x 16. */
  plaintexts?: Uint8Array;
  /** N x 16, for the last round. */
  ciphertexts?: Uint8Array;
  /** N x 16, or 16. */
  keys: Uint8Array;
  target?: Target;
  seed?: number;
  /** attacks x attackTraces row indices, used instead of random sampling. */
  orders?: Uint32Array;
}

export interface DownloadEvent {
  type: "download";
  bytes: number;
  /** Null if the server sends no content-length, or compresses the file. */
  total: number | null;
}

export interface WorkEvent {
  type: "loading" | "comparing";
  share: number;
}

export type RunEvent<Result = Rust.Report> =
  | DownloadEvent
  | WorkEvent
  | { type: "plan"; plan: Rust.Plan }
  /** Emitted when the engine is selected, and again after recovery from a failure. */
  | { type: "started"; report: Rust.Report }
  /** `secondsLeft` estimates the time to the last epoch; the rule may fire sooner. */
  | { type: "progress"; epoch: number; share: number; secondsLeft: number }
  | ({ type: "epoch" } & Rust.Epoch)
  | { type: "report"; report: Result };

export type SearchEvent =
  | DownloadEvent
  | { type: "grid"; combinations: Rust.Training[] }
  | { type: "combination"; index: number; event: RunEvent }
  /** Combinations after this index are no longer needed. */
  | { type: "halted"; index: number };

/** Runs whether or not it is iterated. After cancel(), `report` rejects with code "cancelled". */
export interface Task<Result, Event> extends AsyncIterable<Event> {
  report: Promise<Result>;
  cancel(): void;
}

export interface Run<Result, Event = RunEvent<Result>> extends Task<Result, Event> {
  pause(): void;
  resume(): void;
}

/** The result of `testComputer`. It contains no user data. */
export interface ComputerTest {
  browser: string;
  cores: number;
  /** Null if the browser has no WebGPU adapter. */
  adapter: string | null;
  /** Each has either a `test` or an `error`. */
  engines: { engine: Rust.EngineName; kernels: Rust.Kernels; test: Rust.EngineTest | null; error: string | null }[];
  /** All other fields, formatted as text for a bug report. */
  text: string;
}
