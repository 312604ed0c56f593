// The run worker's proxy for the burn module, with the interfaces that Rust calls.
import { transfer, wrap, type Remote } from "comlink";
import type { EngineName, GpuCheck, Probe, SampleType } from "../../generated/types/index.js";
import type { EngineService, Slice } from "./burn.js";

/** Implemented by the main thread, which owns the workers. */
export interface BurnService {
  probe(check: GpuCheck): Promise<Probe>;
  /** Returns a port that is connected to an EngineService. */
  connect(engine: EngineName): Promise<MessagePort>;
  release(engine: EngineName): void;
}

export class RemoteBurn {
  readonly #service: Remote<BurnService>;
  readonly #enginePorts: Partial<Record<EngineName, MessagePort>> = {};
  readonly #yieldChannel = new MessageChannel();

  constructor(private readonly port: MessagePort) {
    this.#service = wrap(port);
  }

  async probe(check: GpuCheck): Promise<string> {
    return JSON.stringify(await this.#service.probe(check));
  }

  async connect(engine: EngineName): Promise<RemoteEngine> {
    this.#enginePorts[engine]?.close();
    return new RemoteEngine(wrap((this.#enginePorts[engine] = await this.#service.connect(engine))));
  }

  release(engine: EngineName): void {
    void this.#service.release(engine);
  }

  /** Yields to the event loop once. A timer would be throttled in a background tab. */
  takeMessages(): Promise<void> {
    return new Promise((resolve) => {
      this.#yieldChannel.port1.onmessage = (): void => resolve();
      this.#yieldChannel.port2.postMessage(null);
    });
  }

  close(): void {
    for (const port of [this.port, this.#yieldChannel.port1, ...Object.values(this.#enginePorts)]) port.close();
  }
}

class RemoteEngine {
  /** The burn worker's time spent on the current pass, in milliseconds. */
  ms = 0;
  #firstSlice: Promise<Slice> | undefined;

  constructor(private readonly service: Remote<EngineService>) {}

  create(job: unknown, sampleType: SampleType, labels: Uint8Array): Promise<void> {
    return this.service.create(job, labels, sampleType);
  }

  append(bytes: Uint8Array<ArrayBuffer>): Promise<void> {
    return this.service.append(transfer(bytes, [bytes.buffer]));
  }

  /** Starts immediately, so that the GPU trains while this thread evaluates the previous epoch. */
  begin(state: Float32Array, rows: Uint32Array, stepSizes: Float32Array): void {
    this.ms = 0;
    this.#firstSlice = this.service.begin(state, rows, stepSizes);
    // If the rule fires first, this promise is never awaited.
    this.#firstSlice.catch(() => undefined);
  }

  async advance(): Promise<Slice> {
    const slice = await (this.#firstSlice ?? this.service.advance());
    this.#firstSlice = undefined;
    this.ms += slice.ms;
    return slice;
  }

  predict(weights: Float32Array, bytes: Uint8Array): Promise<Float32Array> {
    return this.service.predict(weights, bytes);
  }
}
