const { pictures, viewers, groups, colours, pathColours } = JSON.parse(byId("gaze").textContent);
const [chooser, layer, who, stage] = ["picture", "layer", "who", "stage"].map(byId);
const [rows, ground] = [byId("drawn").tBodies[0], canvasOf(1, 1)];
const colourOf = (index) => `rgb(${pathColours[index % pathColours.length]})`;
const number = (value, digits = 0) => (Number.isFinite(value) ? value.toFixed(digits) : "–");
const percent = (share) => (Number.isFinite(share) ? `${number(100 * share)}%` : "–");
let [picture, trials, unit, dragged] = [];

function penOf(canvas) {
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(canvas.width / picture.size[0], canvas.height / picture.size[1]);
  return pen;
}

function showAreas() {
  const pen = penOf(stage);
  pen.drawImage(ground, 0, 0, ...picture.size);
  picture.areas.forEach((area, at) => {
    const namesakes = picture.areas.filter(({ name }) => name === area.name);
    const totals = measure(namesakes, trials);
    const label = `${area.name} · ${percent(totals.share)}`;
    for (const outline of area.outlines) paintArea(pen, unit, [outline], label, colourOf(at));
    if (area.maskRings?.length) paintArea(pen, unit, area.maskRings, label, colourOf(at));
    [
      `${totals.looked} of ${totals.viewers}`, number(totals.fixations, 2), number(totals.dwell), number(totals.onset),
      number(totals.visits, 2), percent(totals.share), percent(namesakes.length > 1 ? null : area.predicted),
    ].forEach((text, column) => { rows.rows[at].cells[column + 1].textContent = text; });
  });
}

function listAreas() {
  rows.replaceChildren();
  picture.areas.forEach((area, at) => {
    const [row, name, remove] = [rows.insertRow(), document.createElement("input"), document.createElement("button")];
    Object.assign(name, { value: area.name, ariaLabel: "The area's name", style: `border-left-color: ${colourOf(at)}` });
    name.addEventListener("input", () => {
      area.name = name.value.trim() || name.placeholder;
      showAreas();
    });
    name.placeholder = area.name;
    Object.assign(remove, { className: "button", textContent: "Remove" });
    remove.addEventListener("click", () => {
      picture.areas.splice(at, 1);
      listAreas();
    });
    for (const content of [name, ...Array(7).fill(""), remove]) row.insertCell().append(content);
  });
  byId("drawn").hidden = !picture.areas.length;
  showAreas();
}

async function show() {
  const chosen = pictures[chooser.value];
  if (!chosen) return;
  const image = await decoded(chosen.image);
  if (chosen !== pictures[chooser.value]) return; // another was chosen while this one was decoded
  picture = chosen;
  const { viewer, group } = JSON.parse(who.value || "{}");
  trials = picture.trials
    .map(([viewer, group, values]) => ({ viewer, group, path: chunks(values, 4), colour: colourOf(viewers.indexOf(viewer)) }))
    .filter((trial) => (viewer ?? trial.viewer) === trial.viewer && (group ?? trial.group) === trial.group);
  const [width, height] = picture.size;
  unit = Math.max(width / rows.closest("div").clientWidth, Math.min(height, 1.5 * width) / (0.7 * innerHeight));
  const sharpness = Math.min(devicePixelRatio, 8000 * unit / height);
  for (const canvas of [stage, ground]) [canvas.width, canvas.height] = picture.size.map((side) => Math.ceil(side / unit * sharpness));
  stage.style.width = `${width / unit}px`;
  const pen = penOf(ground);
  pen.drawImage(image, 0, 0, width, height);
  if (layer.value === "heat") paintHeat(pen, picture, trials, colours);
  if (layer.value === "paths") paintPaths(pen, unit, trials);
  for (const kind of ["heat", "paths"]) byId(`${kind}-key`).hidden = layer.value !== kind;
  const tests = picture.tests.filter((test) => test[2] !== null)
    .map(([first, second, p]) => ` The heat maps of ${first} and ${second}: p ${p < 0.001 ? "< 0.001" : `= ${Number(p.toPrecision(2))}`}.`);
  byId("about").textContent = `Trials: ${trials.length}. Fixations: ${total(trials.map(({ path }) => path.length))}.${tests.join("")}`;
  showPosition(chooser);
  listAreas();
  stage.ariaLabel = picture.name;
}

function pixelAt({ clientX, clientY }) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  const shares = [(clientX - left) / width, (clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * picture.size[axis]));
}

stage.addEventListener("pointerdown", (event) => {
  if (!picture || event.button) return;
  stage.setPointerCapture(event.pointerId);
  dragged = { from: pixelAt(event) };
});
stage.addEventListener("pointermove", (event) => {
  if (!dragged) return;
  const [[x1, y1], [x2, y2]] = [dragged.from, pixelAt(event)];
  if (Math.min(Math.abs(x2 - x1), Math.abs(y2 - y1)) < Math.max(4 * unit, 2)) return; // a click is not an area
  const outlines = [outlineOf(Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2))];
  if (!dragged.area) {
    let count = 1;
    while (picture.areas.some(({ name }) => name === `area ${count}`)) count += 1;
    picture.areas.push(dragged.area = { name: `area ${count}` });
  }
  dragged.area.outlines = outlines;
  listAreas();
});
stage.addEventListener("lostpointercapture", () => { dragged = undefined; });

byId("save").href = "#explorer";
byId("save").addEventListener("click", ({ target }) => {
  const { suffix, text } = areasFile(pictures.filter(({ areas }) => areas.length));
  Object.assign(target, { download: `drawn_areas.${suffix}`, href: URL.createObjectURL(new Blob([text])) });
});

pictures.forEach(({ name, image }, at) => image && chooser.add(new Option(name, at)));
for (const [kind, names] of Object.entries({ group: groups, viewer: viewers })) {
  for (const name of names) who.add(new Option(`${kind} ${name}`, JSON.stringify({ [kind]: name })));
}
onChoice(chooser, show);
for (const control of [layer, who]) control.addEventListener("input", show);
addEventListener("resize", show);
showScale(colours);

// A reload keeps what was drawn, unless the report has been made again with other areas.
const given = JSON.stringify(pictures.map(({ name, areas }) => [name, areas]));
addEventListener("beforeunload", () => history.replaceState({ given, at: chooser.value, areas: pictures.map(({ areas }) => areas) }, ""));
if (history.state?.given === given) {
  history.state.areas.forEach((areas, at) => { pictures[at].areas = areas; });
  chooser.value = history.state.at;
}
show();
