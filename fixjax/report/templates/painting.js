// Each takes a pen that is scaled to the picture's pixels, and `unit`, how many of them a pixel of the screen spans.
const INK = "#1c2330";

function paintHeat(pen, { size, sigma }, trials, colours) {
  const cell = Math.max(sigma / 4, Math.max(...size) / 600);
  const [width, height] = size.map((side) => Math.ceil(side / cell));
  const density = new Float32Array(width * height);
  const kernel = (centre, side, cells) => {
    const [from, to] = [-4, 4].map((reach) => Math.min(Math.max(Math.round((centre + reach * sigma) * cells / side), 0), cells));
    return Array.from({ length: to - from }, (_, step) => {
      const place = (from + step + 0.5) * side / cells;
      return [from + step, total([centre, -centre, 2 * side - centre].map((one) => Math.exp(-(((place - one) / sigma) ** 2) / 2)))];
    });
  };
  for (const [x, y] of trials.flatMap(({ path }) => path)) {
    const across = kernel(x, size[0], width);
    for (const [row, weight] of kernel(y, size[1], height)) {
      for (const [column, other] of across) density[row * width + column] += weight * other;
    }
  }
  const peak = density.reduce((most, one) => Math.max(most, one), 1e-9);
  const [layer, pixels] = [canvasOf(width, height), new ImageData(width, height)];
  density.forEach((value, at) => {
    const level = 4 * Math.round(255 * value / peak);
    pixels.data.set(colours.slice(level, level + 4), 4 * at);
  });
  layer.getContext("2d").putImageData(pixels, 0, 0);
  pen.drawImage(layer, 0, 0, ...size);
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

function paintPaths(pen, unit, trials) {
  const usual = unit * (trials.length > 3 ? 10 : 15) * (innerWidth < 600 ? 0.65 : 1);
  Object.assign(pen, { lineWidth: 1.5 * unit, textAlign: "center", textBaseline: "middle", globalAlpha: 0.9 });
  for (const { path, colour } of trials) {
    trace(pen, path);
    pen.strokeStyle = colour;
    pen.stroke();
  }
  const discs = trials.flatMap(({ path, colour }) => path.map(([x, y, , duration], at) => (
    { x, y, colour, number: at + 1, radius: usual * Math.sqrt(Math.min(Math.max((duration ?? 250) / 250, 0.25), 8)) })));
  for (const { x, y, colour, number, radius } of discs.sort((a, b) => b.radius - a.radius)) {
    Object.assign(pen, { fillStyle: colour, strokeStyle: INK, lineWidth: unit, font: `${1.2 * Math.min(radius, usual)}px system-ui` });
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
    pen.fillStyle = INK;
    pen.fillText(number, x, y);
  }
}

function paintArea(pen, unit, rings, label, colour) {
  for (const ring of rings) {
    trace(pen, chunks(ring, 2));
    pen.closePath();
    for (const [strokeStyle, width] of [[INK, 4], [colour, 2]]) Object.assign(pen, { strokeStyle, lineWidth: width * unit }).stroke();
  }
  const [left, top] = boxOf(rings.flat()).box.map((edge, at) => Math.max(edge - at * 19 * unit, 0));
  Object.assign(pen, { font: `${13 * unit}px system-ui`, textBaseline: "middle", fillStyle: colour });
  pen.fillRect(left, top, pen.measureText(label).width + 8 * unit, 18 * unit);
  pen.fillStyle = INK;
  pen.fillText(label, left + 4 * unit, top + 9 * unit);
}
