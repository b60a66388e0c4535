// The table of a case's kernels, which is also the legend of its timeline.

function kernelsView(result) {
  const kernels = result.top_kernels;
  if (!kernels.length) return null;
  // Of someone else's trace, only the longest kernels are listed.
  const total = Math.max(sum(kernels.map((kernel) => kernel.time_us)), result.kernel_sum_us ?? 0);
  const share = (kernel) => (total ? (100 * kernel.time_us) / total : null);
  const named = (shortName, kernel) => {
    if (!result.detail?.lanes.length) return Object.assign(el("span", shortName), { title: kernel.name });
    const node = Object.assign(el("button.kernel", swatch(PALETTE[kernels.indexOf(kernel)] ?? GREY), el("span")), {
      title: kernel.name,
      onclick: () => go({ "case.kernel": node.ariaPressed === "true" ? null : shortName }, { merge: true }),
    });
    return follow(node, ["case.kernel"], (_, chosen) => {
      node.ariaPressed = chosen === shortName;
      node.lastChild.textContent = chosen === shortName ? kernel.name : shortName;
    });
  };
  const columns = [
    words("kernel", (kernel) => kernel.short_name, named, "name"),
    figure("launches", (kernel) => kernel.launches, amount),
    timeColumn("time", "time_us"),
    figure("share", share, finePercent),
  ];
  return el(
    "div.kernels",
    el("h3", "Kernels of one iteration"),
    table("case.sort-kernels", columns, kernels, { usualOrder: "-time" }),
    result.detail?.lanes.length && note("Choose a kernel to see its whole name, and where it runs."),
  );
}
