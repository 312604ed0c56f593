// Groups the fields, and assigns each group to a panel.
import type { Panel } from "./attributes.js";
import { getGroupPaths, isRulePath, type Path } from "./fields.js";
import type { Values } from "./values.js";

export type Group = "rule" | "area" | "traces" | "device" | "subset" | "target" | "training" | "attacks";

/** Omits the fields that have no effect with `values`. */
export function getFieldGroups(values: Values, isSimulated: boolean): Record<Group, { panel: Panel; paths: Path[] }> {
  const hasArea = values["stop.case"] !== "best";
  const hasBit = values["target.leakage"] === "bit";
  return {
    rule: { panel: "rule", paths: hasArea ? ["stop.persistence", "stop.patience"] : ["stop.patience"] },
    area: { panel: "rule", paths: hasArea ? ["stop.w", "stop.v"] : [] },
    traces: { panel: "data", paths: ["align"] },
    device: { panel: "data", paths: isSimulated ? [...getGroupPaths("simulated"), "seeds.device"] : [] },
    subset: { panel: "data", paths: getGroupPaths("subset") },
    target: { panel: "target", paths: getGroupPaths("target").filter((path) => hasBit || path !== "target.bit") },
    training: {
      panel: "training",
      paths: [...getGroupPaths("training"), "seed", "seeds.weights", "shuffleLabels", "engine", "kernels"],
    },
    attacks: { panel: "rule", paths: [...getGroupPaths("stop").filter((path) => !isRulePath(path)), "seeds.attacks"] },
  };
}
