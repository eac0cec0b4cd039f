// What the browser of overlays and the explorer of gaze share. `parts.chooser` has the controls.
const byId = (id) => document.getElementById(id);
const canvasOf = (width, height) => Object.assign(document.createElement("canvas"), { width, height });

const decoded = (jpeg) => new Promise((resolve) => {
  const image = new Image();
  image.onload = () => resolve(image);
  image.src = `data:image/jpeg;base64,${jpeg}`;
});

function onChoice(chooser, show) {
  chooser.addEventListener("input", show);
  for (const [id, by] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      chooser.selectedIndex = (chooser.selectedIndex + by + chooser.length) % chooser.length;
      show();
    });
  }
}

function showPosition(chooser) {
  byId("position").textContent = `${chooser.selectedIndex + 1} of ${chooser.length}`;
}

function showScale(colours) {
  const stops = [0, 32, 64, 128, 192, 255].map((level) => {
    const [red, green, blue, alpha] = colours.slice(4 * level, 4 * level + 4);
    return `rgb(${red} ${green} ${blue} / ${alpha / 255}) ${level / 2.55}%`;
  });
  byId("scale")?.style.setProperty("background", `linear-gradient(to right, ${stops})`);
}
