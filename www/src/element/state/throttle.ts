/** A hidden tab gets no animation frames, but must still save its run to session storage. */
const FALLBACK_TIMEOUT_MS = 250;

/** The first call in a frame runs `callback` immediately. Further calls are coalesced into one in the next frame. */
export function throttleToFrame(callback: () => void): () => void {
  let [isThrottled, isPending] = [false, false];
  const throttled = (): void => {
    isPending = isThrottled;
    if (isThrottled) return;
    isThrottled = true;
    const flush = (): void => {
      cancelAnimationFrame(frameId);
      clearTimeout(timer);
      isThrottled = false;
      if (isPending) throttled();
    };
    const [frameId, timer] = [requestAnimationFrame(flush), setTimeout(flush, FALLBACK_TIMEOUT_MS)];
    callback();
  };
  return throttled;
}
