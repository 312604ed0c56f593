// Mocks that make the software WebGPU adapter report as hardware, and script injection into the burn workers.
import type { BrowserContext, Page } from "@playwright/test";

/** Runs `script` in each burn worker, before the worker's own code. */
export async function injectIntoBurnWorkers(context: BrowserContext, script: string): Promise<void> {
  await context.route("**/burn-worker.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: `{${script}}\n${await response.text()}` });
  });
}

export async function mockHardwareAdapter(page: Page): Promise<void> {
  await page.evaluate(
    () => void Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false }),
  );
}

/** Burn worker script: the GPU check runs as usual, but reports `cpuStepMs` as 60 seconds. */
export const MOCK_SLOW_CPU_SCRIPT = `const post = self.postMessage;
  self.postMessage = (message, ...rest) => {
    if (message.value?.cpuStepMs) message.value.cpuStepMs = 60_000;
    post(message, ...rest);
  };`;
