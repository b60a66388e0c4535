// One case, in a panel. Its charts are drawn only when it is opened.

const NAMED_KERNELS = 8;

function findingBlock(finding) {
  const part = (name, text) => text && el("p", el("span.dim", `${name} `), text);
  return el(
    "div.finding",
    el("p", badge(finding.undecided ? "unknown" : finding.severity), " ", el("strong", finding.id)),
    ["evidence", "cause", "remedy", "waived"].map((name) => part(name, finding[name])),
  );
}

function findingsOf(each) {
  const outcomes = ["passed", "unknown", "not checked", "not applicable"].flatMap((outcome) => {
    const ids = Object.keys(each.checks).filter((id) => each.checks[id] === outcome);
    return ids.length ? [{ outcome, ids }] : [];
  });
  const tally = outcomes.map(({ outcome, ids }) => `${ids.length} ${outcome}`).join(", ");
  return [
    each.findings.length && el("h3", "Findings"),
    each.findings.map(findingBlock),
    tally &&
      el(
        "details",
        el("summary", `Other checks: ${tally}`),
        outcomes.map(({ outcome, ids }) => el("p", badge(outcome), ` ${ids.join(", ")}`)),
      ),
  ];
}

function samplesChart(each) {
  const dots = (name, values, color, more) => ({
    name,
    y: values.map(time.of),
    mode: "markers",
    marker: { size: 5, color },
    hovertext: values.map(duration),
    ...more,
  });
  const wall = each.detail?.wall_us ?? [];
  if (!each.samples_us.length && !wall.length) return note("It has no usable samples.");
  const time = timeScale([...each.samples_us, ...wall]);
  const traces = [dots(`${each.clock} time`, each.samples_us, PALETTE[0])];
  // Wall time may be many times the GPU's, so it has an axis of its own.
  if (wall.length) traces.push(dots("wall time, untraced", wall, PALETTE[1], { yaxis: "y2" }));
  const yaxis2 = axis(`wall, ${time.unit}`, { overlaying: "y", side: "right", showgrid: false, tickmode: "auto" });
  const shapes = each.time_us == null ? [] : [level(time.of(each.time_us))];
  return chart("samples", traces, {
    xaxis: axis("iteration"),
    yaxis: axis(`${each.clock}, ${time.unit}`),
    yaxis2,
    shapes,
    showlegend: true,
  });
}

function clocksChart(each) {
  const { span_us: spans = [], timer_us: timers = [] } = each.detail ?? {};
  if (!spans.length) return note("There is no record that pairs each iteration's timer with its trace.");
  const [timer, traced] =
    each.clock === "host" ? ["host's clock", "range in the trace"] : ["CUDA events", "span in the trace"];
  const ends = [Math.min(...spans), Math.max(...spans)],
    offset = each.offset_us ?? 0;
  const time = timeScale(spans);
  const name = each.offset_us == null ? "equal" : `span + the calibrated ${duration(offset)}`;
  const traces = [
    {
      name: "iteration",
      x: spans.map(time.of),
      y: timers.map(time.of),
      mode: "markers",
      marker: { size: 6, color: PALETTE[0] },
      hovertext: spans.map((us, place) => hover(`${timer} ${duration(timers[place])}`, `${traced} ${duration(us)}`)),
    },
    {
      name,
      x: ends.map(time.of),
      y: ends.map((us) => time.of(us + offset)),
      mode: "lines",
      line: { color: GREY, dash: "dash", width: 1.5 },
      hoverinfo: "skip",
    },
  ];
  return [
    chart("clocks", traces, { xaxis: axis(`${traced}, ${time.unit}`), yaxis: axis(`${timer}, ${time.unit}`) }),
    each.clock === "busy" && note("The step was not gated, so its events hold host time too, and lie above the line."),
  ];
}

// Kernels of one template begin alike, so both ends are kept, and a number tells apart those that still look the same.
const legendName = (name, place) =>
  `${place + 1}. ${name.length > 64 ? `${name.slice(0, 24)}\u2026${name.slice(-39)}` : name}`;

function timelineChart(each) {
  const { lanes = [], names, cut } = each.detail ?? {};
  if (!lanes.length)
    return note(
      each.clock === "host"
        ? "A run on a CPU has no GPU work to draw."
        : "There is no record of one iteration's GPU work.",
    );
  const bars = lanes.flatMap((lane, row) =>
    lane.names.map((code, place) => ({
      row,
      host: lane.title === "host",
      name: names[code],
      start: lane.start_ns[place] / 1e3,
      length: lane.length_ns[place] / 1e3,
    })),
  );
  const time = timeScale(bars.map((bar) => bar.start + bar.length));
  const totals = new Map();
  bars.forEach((bar) => bar.host || totals.set(bar.name, (totals.get(bar.name) ?? 0) + bar.length));
  const longest = [...totals.keys()].sort((one, other) => totals.get(other) - totals.get(one)).slice(0, NAMED_KERNELS);
  const placed = (name, some, color) => ({
    type: "bar",
    orientation: "h",
    name: label(name),
    y: some.map((bar) => bar.row),
    base: some.map((bar) => time.of(bar.start)),
    x: some.map((bar) => time.of(bar.length)),
    width: 0.7,
    marker: { color, line: { color: "#fff", width: bars.length < 200 ? 0.5 : 0 } },
    hovertext: some.map((bar) => hover(bar.name, `${duration(bar.length)}, from ${duration(bar.start)}`)),
  });
  const traces = [
    ...longest.map((name, place) =>
      placed(
        legendName(name, place),
        bars.filter((bar) => !bar.host && bar.name === name),
        PALETTE[place],
      ),
    ),
    placed(
      "other GPU work",
      bars.filter((bar) => !bar.host && !longest.includes(bar.name)),
      GREY,
    ),
    placed(
      "CUDA calls",
      bars.filter((bar) => bar.host),
      "#1c2430",
    ),
  ].filter((trace) => trace.x.length);
  const yaxis = axis("", {
    tickvals: lanes.map((_, row) => row),
    ticktext: lanes.map((lane) => label(lane.title)),
    range: [lanes.length - 0.5, -0.5],
    fixedrange: true,
    showgrid: false,
  });
  const height = 100 + 44 * lanes.length + 20 * Math.ceil(traces.length / 2);
  return [
    chart("timeline", traces, { xaxis: axis(time.unit), yaxis, barmode: "overlay", showlegend: true, height }),
    note(
      `The iteration of median time. Drag to zoom.${each.gated ? "" : " The step was not gated, so its gaps are the traced host's."}`,
    ),
    cut && note(`Its last ${plural(cut, "operation")} are not drawn.`),
  ];
}

function breakdowns(each) {
  const kinds = Object.entries(each.time_by_kind_us ?? {}),
    total = kinds.reduce((sum, [, us]) => sum + us, 0);
  const time = (title, key) => figure(title, (row) => row[key], duration);
  const titled = (title, columns, rows) => rows?.length && el("div", el("h3", title), table(columns, rows));
  const phase = [
    words("phase", (row) => row.name),
    time("wall", "wall_us"),
    time("GPU busy", "busy_us"),
    time("span", "span_us"),
    figure("idle", (row) => row.idle_percent, percent),
  ];
  const kind = [
    words("kind", ([name]) => name),
    time("time", 1),
    figure("share", ([, us]) => (total ? (100 * us) / total : null), percent),
  ];
  const kernel = [
    prose("kernel", (row) => row.name),
    figure("launches", (row) => row.launches, amount),
    time("time", "time_us"),
  ];
  return [
    el("div.pair", titled("Phases", phase, each.phases), titled("Kernel time by kind", kind, kinds)),
    titled("Kernels of one iteration", kernel, each.top_kernels),
  ];
}

function figuresOf(each) {
  return facts([
    [`time (${each.clock})`, duration(each.time_us)],
    ["95% interval", each.ci_us?.map(duration).join(" to ")],
    ["samples", amount(each.samples)],
    ["reported", duration(each.reported_us)],
    ["events", duration(each.events_us)],
    ["span", duration(each.span_us)],
    ["GPU busy", duration(each.busy_us)],
    ["idle", percent(each.idle_percent)],
    ["wall", duration(each.wall_us)],
    ["wall, pipelined", duration(each.pipelined_us)],
    [`speed-up (${each.speedup_clock})`, times(each.speedup)],
    ["items a second", amount(each.items_per_s)],
    ["kernels", amount(each.kernels)],
    ["in CUDA graphs", percent(each.graph_percent)],
    ["IOBytes", size(each.io_bytes)],
    ["GB/s", amount(each.bandwidth_gbps)],
    ["of peak", percent(each.peak_percent)],
    [each.cold_caches ? "first steps, cold caches" : "first steps", seconds(each.compile_s)],
    ["peak memory", size(each.peak_memory_bytes)],
    ["graphs", amount(each.proof?.graphs)],
    ["graph breaks", amount(each.proof?.graph_breaks)],
    ["fusion regions", amount(each.proof?.fusion_regions)],
  ]);
}

function showCase(machine, each) {
  const run = machine.runs[each.run],
    trend = each.points.length > 1 && trendView(machine, each);
  const charts = each.clock && [
    el(
      "div.pair",
      el("div", el("h3", "Samples"), samplesChart(each)),
      el("div", el("h3", "Events against span"), clocksChart(each)),
    ),
    el("h3", "Timeline of one iteration"),
    timelineChart(each),
  ];
  openPanel(
    each.id,
    el("p", badge(each.verdict), el("span.dim", ` ${when(run)}, run ${run.run_id}, ${run.path}`)),
    each.summary && el("p", each.summary),
    each.reason && el("pre", each.reason),
    figuresOf(each),
    findingsOf(each),
    charts,
    breakdowns(each),
    trend && [el("h3", "Over time"), trend.metric, trend.plot],
  );
}
