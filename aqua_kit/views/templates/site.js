// The page's policy forbids eval, so Vega interprets its expressions.
for (const place of document.querySelectorAll(".chart")) {
  vegaEmbed(place, JSON.parse(place.dataset.spec), { mode: "vega-lite", actions: false, renderer: "svg", ast: true });
}
