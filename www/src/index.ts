export * from "./api/index.js";

// Static site generators also import the package on the server, where Lit and the element cannot load.
if ("HTMLElement" in globalThis) void import("./element/evaluator.js");
