// Draws the charts that app/web/charts.py describes, in the colours of pages.css.

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Plotly reads its own kind of HTML in labels, and names are anyone's text.
const plain = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const short = (text) => (text.length > 60 ? `${text.slice(0, 59)}…` : text);

function look({ kind, x }) {
  const stroke = (name, width) => ({ color: color(name), width });
  const crowded = x.length > 300;
  const marker = {
    held: { symbol: "line-ew", size: 9, opacity: 0.7, line: stroke("held", 2) },
    used: { color: color("used"), size: crowded ? 5 : 8, opacity: crowded ? 0.45 : 0.65 },
    idle: { color: color("tight"), size: crowded ? 5 : 8, opacity: 0.8 },
    killed: { symbol: "x-thin", size: 8, line: stroke("bad", 2.2) },
    unsized: { symbol: "triangle-left", size: 10, color: color("bad") },
    asked: { symbol: "diamond", size: 14, color: color("advice"), line: stroke("card", 2) },
  }[kind];
  if (marker) return { mode: "markers", marker };
  // With one size there is no line to draw, only its single point.
  const mode = new Set(x).size > 1 ? "lines" : "markers";
  return { mode, line: stroke("advice", 2.5), marker: { color: color("advice"), size: 8 } };
}

function axis({ type, range, ticks, title }, room) {
  const step = Math.ceil(ticks.length / room);
  const shown = ticks.filter((_, index) => index % step === 0);
  return {
    type,
    range: [...range],
    title: title && { text: title, standoff: 10 },
    tickmode: "array",
    tickvals: shown.map(([value]) => value),
    ticktext: shown.map(([, text]) => text),
    ticklabelstandoff: 6,
    gridcolor: color("line"),
    zeroline: false,
    fixedrange: true,
    automargin: true,
  };
}

function draw(figure, plot, chart) {
  const boxes = figure.querySelectorAll(".legend input");
  const traces = chart.series.map((series, index) => ({
    ...look(series),
    type: "scatter",
    x: series.x,
    y: series.y,
    customdata: series.ids,
    hovertext: series.hover.map((lines) => lines.map(short).map(plain).join("<br>")),
    hoverinfo: "text",
    visible: boxes[index].checked,
  }));
  const font = { family: getComputedStyle(figure).fontFamily, size: 12, color: color("soft") };
  const layout = {
    font,
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { t: 8, r: 20, b: 52, l: 70 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      bgcolor: color("card"),
      bordercolor: color("held"),
      font: { ...font, color: color("ink") },
    },
    xaxis: axis(chart.x, plot.clientWidth / 90),
    yaxis: axis(chart.y, plot.clientHeight / 40),
    shapes: chart.limits.map(({ y, name }) => ({
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: y,
      y1: y,
      line: { color: color("limit"), width: 1.5, dash: "dash" },
      label: {
        text: plain(short(name)),
        textposition: "start",
        yanchor: "bottom",
        font: { ...font, color: color("limit") },
      },
    })),
  };
  return Plotly.react(plot, traces, layout, { displayModeBar: false });
}

for (const figure of document.querySelectorAll("figure.chart")) {
  const chart = JSON.parse(figure.querySelector("script").textContent);
  const box = figure.querySelector(".plot");
  const plot = box.appendChild(document.createElement("div"));
  const redraw = () => draw(figure, plot, chart);
  await redraw();
  plot.on("plotly_click", ({ points: [{ customdata: id }] }) => {
    if (!id) return;
    const address = new URL(figure.dataset.taskUrl, location);
    address.searchParams.set("id", id);
    location.assign(address);
  });
  figure.addEventListener("change", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  new ResizeObserver(() => {
    const { width, height } = plot.layout;
    if (width !== plot.clientWidth || height !== plot.clientHeight) redraw();
  }).observe(plot);
}
