// Draws an SVG figure's paths and text on a canvas. Loading it as an image would need a looser Content Security Policy.

/** A figure is 180 mm wide, so this gives just over 300 dpi. */
const SCALE = 3;

export function createFigurePng(svg: string): Promise<Blob> {
  const figure = new DOMParser().parseFromString(svg, "image/svg+xml").querySelector("svg")!;
  const { width, height } = figure.viewBox.baseVal;
  const canvas = new OffscreenCanvas(SCALE * width, SCALE * height);
  const context = canvas.getContext("2d")!;
  context.scale(SCALE, SCALE);
  for (const element of figure.querySelectorAll("path, text")) {
    const getAttribute = (name: string, fallback = ""): string =>
      element.closest(`[${name}]`)?.getAttribute(name) ?? fallback;
    Object.assign(context, {
      fillStyle: getAttribute("fill"),
      strokeStyle: getAttribute("stroke"),
      globalAlpha: getAttribute("opacity", "1"),
      lineWidth: getAttribute("stroke-width"),
      lineCap: getAttribute("stroke-linecap", "butt"),
      lineJoin: getAttribute("stroke-linejoin"),
      font: `${getAttribute("font-weight")} ${getAttribute("font-size")}px ${getAttribute("font-family")}`,
      textAlign: getAttribute("text-anchor", "start").replace("middle", "center"),
    });
    context.setLineDash(getAttribute("stroke-dasharray").split(" ").filter(Boolean).map(Number));
    const textArguments = [element.textContent.trim(), Number(getAttribute("x")), Number(getAttribute("y"))] as const;
    if (element.tagName === "path") context[getAttribute("stroke") ? "stroke" : "fill"](new Path2D(getAttribute("d")));
    if (getAttribute("shape-rendering") === "crispEdges") {
      // A canvas always antialiases, which would leave seams between adjacent cells.
      Object.assign(context, { strokeStyle: getAttribute("fill"), lineWidth: 2 / SCALE });
      context.stroke(new Path2D(getAttribute("d")));
    }
    if (element.tagName === "text" && getAttribute("stroke")) context.strokeText(...textArguments);
    if (element.tagName === "text") context.fillText(...textArguments);
  }
  return canvas.convertToBlob();
}
