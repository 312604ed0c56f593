// The main thread's instance of the page module, which runs the scheduler. Long computations run in workers.
import init, * as rust from "../../generated/page/page.js";
import { runPool } from "./pools.js";

export type Rust = typeof rust;

let initialization: Promise<unknown> | undefined;

export async function loadRust(): Promise<Rust> {
  const module = await runPool.getModule();
  await (initialization ??= init({ module_or_path: module }));
  return rust;
}
