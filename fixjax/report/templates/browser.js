{
  const { pictures, layers, metrics, colours } = JSON.parse(byId("pictures").textContent);
  const controls = ["picture", "search", "order", "metric", "opacity"].map(byId);
  const [chooser, search, order, metric, opacity] = controls;
  const panels = byId("overlays");
  const SIDE = 800;
  const folded = (text) => text.normalize().toLowerCase(); // a file's name may keep its accents apart

  function drawMap(pen, maps, layer) {
    const side = maps.naturalWidth;
    const square = canvasOf(side, side).getContext("2d");
    square.drawImage(maps, 0, -layer * side);
    const pixels = square.getImageData(0, 0, side, side);
    for (let at = 0; at < pixels.data.length; at += 4) {
      const level = 4 * pixels.data[at];
      pixels.data.set(colours.slice(level, level + 4), at);
    }
    square.putImageData(pixels, 0, 0);
    pen.drawImage(square.canvas, 0, 0, pen.canvas.width, pen.canvas.height);
  }

  function drawPoints(pen, bytes) {
    const { width, height } = pen.canvas;
    const radius = SIDE / (bytes.length < 600 ? 130 : 220);
    Object.assign(pen, { fillStyle: "rgb(0 0 0 / 30%)", strokeStyle: "black", lineWidth: radius / 3 });
    pen.fillRect(0, 0, width, height);
    pen.fillStyle = "#ffd60a";
    for (let at = 0; at < bytes.length; at += 2) {
      const [x, y] = [bytes.charCodeAt(at) + 0.5, bytes.charCodeAt(at + 1) + 0.5];
      pen.beginPath();
      pen.arc(x * width / 256, y * height / 256, radius, 0, 2 * Math.PI);
      pen.fill();
      pen.stroke();
    }
  }

  function panel(picture, image, maps, layer) {
    const scale = SIDE / Math.max(image.naturalWidth, image.naturalHeight);
    const canvas = canvasOf(Math.ceil(image.naturalWidth * scale), Math.ceil(image.naturalHeight * scale));
    const pen = canvas.getContext("2d");
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    pen.globalAlpha = opacity.value;
    const words = [layers[layer], picture.scores[metric.value]?.[layer]?.toFixed(3)];
    if (maps) {
      if (picture.notes[layer]) words.push(picture.notes[layer]);
      else drawMap(pen, maps, layer);
    } else {
      const bytes = atob(picture.points[layer]);
      const [drawn, count] = [bytes.length / 2, picture.counts[layer]];
      drawPoints(pen, bytes);
      words.push(`${drawn < count ? `${drawn} of ` : ""}${count} points`);
    }
    const figure = document.createElement("figure");
    const caption = document.createElement("figcaption");
    caption.textContent = words.filter(Boolean).join(" · ");
    figure.tabIndex = 0;
    figure.append(canvas, caption);
    return figure;
  }

  async function show() {
    const chosen = chooser.value;
    const picture = pictures[chosen];
    showPosition(chooser);
    if (!picture) return panels.replaceChildren();
    const [image, maps] = await Promise.all([decoded(picture.image), picture.maps && decoded(picture.maps)]);
    if (chooser.value !== chosen) return; // another was chosen while this one was decoded
    panels.replaceChildren(...layers.map((_, layer) => panel(picture, image, maps, layer)));
    panels.setAttribute("aria-label", picture.name);
  }

  function list(chosen) {
    const wanted = folded(search.value.trim());
    const found = [...pictures.keys()].filter((at) => folded(pictures[at].name + pictures[at].suffix).includes(wanted));
    if (order.value) {
      const [end, layer] = order.value.split(" ");
      const sign = (end === "Worst") === metrics[metric.value].lowerIsBetter ? -1 : 1;
      const place = (at) => sign * (pictures[at].scores[metric.value][layer] ?? sign * Infinity); // none is last
      found.sort((a, b) => place(a) - place(b) || 0);
    }
    chooser.replaceChildren(...found.map((at) => new Option(pictures[at].name, at, false, String(at) === chosen)));
    show();
  }

  metric.append(...metrics.map(({ title }, at) => new Option(title, at)));
  layers.forEach((name, layer) => {
    if (!pictures.some(({ scores }) => scores.some((row) => row[layer] !== null))) return;
    for (const end of ["Worst", "Best"]) order.add(new Option(`${end} first: ${name}`, `${end} ${layer}`));
  });
  showScale(colours);

  onChoice(chooser, show);
  opacity.addEventListener("input", show);
  for (const control of [search, order]) control.addEventListener("input", () => list());
  metric.addEventListener("input", () => list(order.value ? undefined : chooser.value));

  // The browser's own restoring of controls tells no script, so it is turned off, and the page keeps its place itself.
  addEventListener("beforeunload", () => history.replaceState(controls.map((control) => control.value), ""));
  const kept = Array.isArray(history.state) ? history.state : []; // another report may have had this address
  kept.forEach((value, at) => { controls[at].value = value; });
  for (const control of [order, metric]) control.selectedIndex = Math.max(control.selectedIndex, 0);
  list(kept[0]);
}
