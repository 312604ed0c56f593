// A classic script that imports the adjacent module, for hosts that cannot add module scripts, such as mdBook.
// Unlike a module, it also runs from file://, where it displays an error message.

const moduleUrl = new URL("stillpoint.js", (document.currentScript as HTMLScriptElement).src);

/** Registers a fallback custom element, so that instances parsed later also display `message`. */
function defineErrorElement(message: string): void {
  const name = "stillpoint-evaluator";
  class ErrorElement extends HTMLElement {
    constructor() {
      super();
      const alert = Object.assign(document.createElement("p"), { role: "alert", textContent: message });
      this.attachShadow({ mode: "open" }).append(alert);
    }
  }
  if (!customElements.get(name)) customElements.define(name, ErrorElement);
}

if (location.protocol === "file:") {
  defineErrorElement(
    "Stillpoint cannot run from a file:// address, where browsers load no modules or workers. " +
      'Serve the folder, for instance with "python3 -m http.server", and open http://localhost:8000.',
  );
} else {
  import(moduleUrl.href).catch((error: Error) =>
    defineErrorElement(
      `Stillpoint could not be loaded from ${moduleUrl.href} (${error.message}). ` +
        "Check that its files lie beside the loader and that the page may read them, then reload.",
    ),
  );
}
