// Follows Vega's bundle in one module, so its names are kept in a scope of their own.
export default ((embed) => ({
  async render({ model, el }) {
    const options = { mode: "vega-lite", actions: false, renderer: "canvas" };
    const { view, finalize } = await embed(el, JSON.parse(model.get("spec")), options);
    const update = () => {
      for (const [name, value] of Object.entries(model.get("params"))) {
        if (JSON.stringify(view.signal(name)) !== JSON.stringify(value)) view.signal(name, value);
      }
      return view.runAsync();
    };
    view.addEventListener("click", (event, item) => {
      const clicked = item?.datum?.[model.get("key")];
      if (clicked !== undefined) model.send({ clicked });
    });
    model.on("change:params", update);
    await update();
    el.classList.add("aqua-drawn");
    return finalize;
  },
}))(window.vegaEmbed);
