// File names and URLs can contain a key, which must not appear in a link or a figure.
import { loadRust } from "../threads/main.js";

/** A URL may percent-encode the spaces and colons in a key. */
export const percentDecode = (text: string): string =>
  new URLSearchParams(`=${text.replace(/[&+]/g, encodeURIComponent)}`).get("") ?? text;

export const containsKey = async (text: string): Promise<boolean> => (await loadRust()).holdsKey(percentDecode(text));

/** Returns the name that Rust uses for `file`: its path relative to the selected directory. */
export const getFilePath = (file: File): string => file.webkitRelativePath || file.name;
