// Bandwidth against size, under the hardware's peak.

function bandwidthChart(machine, cases) {
  const placed = (name, some, marker) => ({
    name: label(name),
    mode: "markers",
    marker: { size: 8, opacity: 0.85, ...marker },
    x: some.map((each) => each.io_bytes),
    y: some.map((each) => each.bandwidth_gbps),
    hovertext: some.map((each) =>
      hover(
        each.id,
        `${size(each.io_bytes)} at ${amount(each.bandwidth_gbps)} GB/s`,
        each.l2 && `${each.l2} L2`,
        each.why,
      ),
    ),
    customdata: some.map((each) => machine.cases.indexOf(each)),
  });
  const valid = cases.filter((each) => each.verdict === "valid"),
    others = cases.filter((each) => each.verdict !== "valid");
  const traces = unique(valid.map((each) => each.executor)).map((executor) =>
    placed(
      executor,
      valid.filter((each) => each.executor === executor),
      { color: colourOf(machine, executor) },
    ),
  );
  if (others.length) traces.push(placed("not valid", others, { symbol: "x", color: RED }));
  const { gpu } = machine.runs.at(-1).machine,
    peak = gpu?.peak_bytes_per_s / 1e9;
  const tag = (text, more) => ({ text, font: { size: 12 }, ...more });
  const shapes = peak
    ? [{ ...level(peak), label: tag(`peak ${peak.toFixed(0)} GB/s`, { textposition: "start", yanchor: "bottom" }) }]
    : [];
  const sizes = cases.map((each) => each.io_bytes);
  if (gpu && Math.min(...sizes) < gpu.l2_bytes && gpu.l2_bytes < Math.max(...sizes)) {
    const line = { color: GREY, width: 1, dash: "dot" },
      words = tag(`L2 ${size(gpu.l2_bytes)}`, {
        textposition: "start",
        textangle: 0,
        xanchor: "left",
        yanchor: "bottom",
      });
    shapes.push(rule({ yref: "paper", y0: 0, y1: 1, x0: gpu.l2_bytes, x1: gpu.l2_bytes, line, label: words }));
  }
  const top = 1.1 * Math.max(peak || 0, ...cases.map((each) => each.bandwidth_gbps));
  const xaxis = axis("IOBytes", { type: "log", tickformat: "~s", dtick: "D2" });
  const layout = { xaxis, yaxis: axis("GB/s", { range: [-0.03 * top, top] }), shapes, showlegend: true, height: 320 };
  return [
    chart("bandwidths", traces, layout, (place) => showCase(machine, machine.cases[place])),
    !peak && note(gpu ? "This GPU's peak bandwidth is not known." : "There is no peak to draw without a GPU."),
  ];
}

function bandwidthSection(machine) {
  const heading = el("h2", "Bandwidth against size"),
    plot = el("div");
  const cases = machine.cases.filter((each) => each.bandwidth_gbps != null && each.io_bytes);
  if (!cases.length) return [heading, note("No case has a bandwidth.")];
  const groupOf = (each) => `${each.workload} ${each.pass_name}`,
    groups = unique(cases.map(groupOf));
  const chosen = (each) => choice.selectedIndex === 0 || groupOf(each) === groups[choice.selectedIndex - 1];
  const draw = () => fill(plot, bandwidthChart(machine, cases.filter(chosen)));
  const choice = chooser("workload", ["every workload", ...groups], draw);
  return [el("div.bar", heading, choice), draw()];
}
