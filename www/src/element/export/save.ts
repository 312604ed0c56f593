/** Browsers read a Blob's URL some time after the click. */
const URL_LIFETIME_MS = 60_000;

export function saveFile(name: string, isSimulated: boolean, content: Blob): void {
  const href = URL.createObjectURL(content);
  const download = `stillpoint-${isSimulated ? "simulated-" : ""}${name}`;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
}
