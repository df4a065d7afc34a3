// Vega is loaded once for the page, and apart from this module, which anywidget expects to load quickly.
function loadVega(script) {
  const address = () => URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  return (window.aquaVega ??= import(address()).then(() => window.vegaEmbed));
}

async function render({ model, el }) {
  const [embed, state] = await Promise.all([
    loadVega(model.get("vega")),
    model.widget_manager.get_model(model.get("state_id")),
  ]);
  const place = el.appendChild(document.createElement("div"));
  let drawn;

  async function draw() {
    const theme = document.body.dataset.jpThemeLight === "false" ? "dark" : undefined;
    const options = { mode: "vega-lite", actions: false, renderer: "canvas", theme, tooltip: { theme } };
    drawn?.finalize();
    const spec = { ...JSON.parse(model.get("spec")), ...size(), background: "transparent" };
    for (const param of spec.params) param.value = state.get("values")[param.name] ?? param.value;
    drawn = await embed(place, spec, options);
    drawn.view.addEventListener("click", (event, item) => {
      const clicked = item?.datum?.[model.get("key")];
      if (clicked !== undefined && event.detail < 2) model.send({ clicked });
    });
    await update();
    el.view = drawn.view;
    el.classList.add("aqua-drawn");
  }

  function size() {
    const side = el.clientWidth - 10; // less Vega's padding; a hidden tab has no width
    return model.get("square") && side > 0 ? { width: side, height: side } : {};
  }

  async function update() {
    const { view } = drawn;
    for (const [name, value] of Object.entries({ ...state.get("values"), ...size() })) {
      if (JSON.stringify(view.signal(name)) !== JSON.stringify(value)) view.signal(name, value);
    }
    await view.runAsync();
  }

  // A signal that is set while Vega runs can be lost, so the jobs take turns.
  let turn = Promise.resolve();
  const queued = (job) => () => (turn = turn.then(job).catch(reportError));
  const [redraw, follow] = [queued(draw), queued(update)];
  const [themes, sizes] = [new MutationObserver(redraw), new ResizeObserver(follow)];
  redraw();
  state.on("change:values", follow);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  sizes.observe(el);
  return () => {
    state.off("change:values", follow);
    themes.disconnect();
    sizes.disconnect();
    queued(() => drawn.finalize())();
  };
}

export default { render };
