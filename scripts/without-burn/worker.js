// A stub for the burn worker until it is built. It runs only if the module's build finishes while a run is starting.
onmessage = () => {
  throw new Error("burn was still compiling");
};
