// Charts are made for a notebook's width. On a narrow page they are laid out again, since shrinking them would make
// their text too small to read: panels go one under another, legends stack, and titles wrap.
(() => {
  const NARROW = 700, AXIS = 55, LEAST_PLOT = 120, GUTTERS = 32; // in pixels
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const ruler = document.createElement("canvas").getContext("2d");

  function wrapped(text, font, room) {
    ruler.font = font;
    const lines = [];
    for (const word of [text].flat().join(" ").split(" ")) {
      const longer = `${lines.at(-1)} ${word}`;
      if (lines.length && ruler.measureText(longer).width <= room) lines[lines.length - 1] = longer;
      else lines.push(word);
    }
    return lines;
  }

  function narrowTitle(title, room) {
    const parts = title.text === undefined ? { text: title } : title;
    const subtitle = parts.subtitle && wrapped(parts.subtitle, "12px sans-serif", room);
    return { ...parts, text: wrapped(parts.text, "bold 14px sans-serif", room), subtitle, frame: "bounds" };
  }

  function narrowEncoding({ x, y }) {
    if (x && x.axis !== null && ["temporal", "quantitative"].includes(x.type)) {
      x.axis = { ...x.axis, tickCount: 4, labelOverlap: "greedy", labelSeparation: 8 };
    }
    // A panel that borrowed its neighbour's labels has no neighbour now.
    if (y?.axis?.labels === false) y.axis.labels = true;
  }

  // In place. `plot` is the width of each panel without its axes.
  function narrow(part, room, plot) {
    for (const key of ["hconcat", "concat"]) {
      if (!part[key]) continue;
      part.vconcat = part[key];
      delete part[key];
      delete part.columns;
    }
    if (part.facet) {
      part.facet = part.facet.column && !part.facet.row ? part.facet.column : part.facet;
      part.columns = 1;
    }
    if (typeof part.width === "number") {
      if (part.height === part.width) part.height = plot;
      part.width = plot;
    }
    if (part.title) part.title = narrowTitle(part.title, room - 15);
    if (part.encoding) narrowEncoding(part.encoding);
    for (const inner of [part.vconcat, part.layer, part.spec].flat()) if (inner) narrow(inner, plot + AXIS, plot);
  }

  function specification(place, room, plot) {
    const spec = JSON.parse(place.dataset.spec);
    spec.config = { ...spec.config, background: "transparent" };
    if (room < NARROW) {
      narrow(spec, room, plot);
      const { axis, legend } = spec.config;
      const stacked = { direction: "vertical" };
      spec.config.axis = { ...axis, labelLimit: room - LEAST_PLOT - 25 };
      spec.config.legend = { orient: "top", ...legend, columns: 2, layout: { top: stacked, bottom: stacked } };
    }
    return spec;
  }

  async function draw(place) {
    const room = place.clientWidth;
    place.style.minHeight = `${place.clientHeight}px`; // or the page would jump while it is redrawn
    // The page's policy forbids eval, so Vega interprets its expressions.
    const options = { mode: "vega-lite", actions: false, renderer: "svg", ast: true };
    if (dark.matches) Object.assign(options, { theme: "dark", tooltip: { theme: "dark" } });
    const embed = async (plot) => {
      place.drawn?.finalize();
      place.drawn = await vegaEmbed(place, specification(place, room, plot), options);
      return place.querySelector("svg").viewBox.baseVal.width - room;
    };
    // Only a drawing tells how much room the axes take.
    const excess = await embed(room - AXIS);
    if (room < NARROW && (excess > 4 || excess < -30)) await embed(Math.max(room - AXIS - excess, LEAST_PLOT));
    place.style.minHeight = "";
  }

  const main = document.querySelector("main");
  const places = [...main.querySelectorAll(".chart")];
  let queue = Promise.resolve(), round = 0, layout;

  function drawAll() {
    const wanted = `${Math.min(main.clientWidth, NARROW + GUTTERS)} ${dark.matches}`;
    if (layout === wanted) return;
    layout = wanted;
    const mine = ++round;
    for (const place of places) {
      place.ariaBusy = "true";
      queue = queue
        .then(() => new Promise((done) => setTimeout(done))) // so that the page answers keys and scrolling meanwhile
        .then(() => mine === round && draw(place))
        .catch((error) => {
          place.textContent = "This chart could not be drawn.";
          console.error(error);
        })
        .then(() => mine === round && (place.ariaBusy = "false"));
    }
  }

  drawAll();
  addEventListener("resize", drawAll);
  dark.addEventListener("change", drawAll);
})();
