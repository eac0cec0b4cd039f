// An area's measures, as `studies/looks.py` defines them, and the areas as a file. An outline is [x, y, x, y, …].
// An area is the union of its `outlines` and its mask: the points that an odd number of its `maskRings` enclose.
const chunks = (values, length) => Array.from({ length: values.length / length }, (_, at) => values.slice(at * length, (at + 1) * length));
const total = (values) => values.reduce((sum, one) => sum + one, 0);
const meanOfKnown = (values) => total(values.filter(Number.isFinite)) / values.filter(Number.isFinite).length;

function holds(corners, x, y) {
  const crossings = corners.filter(([x1, y1], at) => {
    const [x2, y2] = corners.at(at - 1);
    return (y1 > y) !== (y2 > y) && x < x1 + (y - y1) * (x2 - x1) / (y2 - y1);
  });
  return crossings.length % 2 === 1;
}

function measure(areas, trials) {
  const shapes = areas.flatMap(({ outlines, maskRings = [] }) => [...outlines.map((outline) => [outline]), maskRings])
    .map((rings) => rings.map((ring) => chunks(ring, 2)));
  const looks = trials.map(({ viewer, path }) => {
    const inside = path.map(([x, y]) => shapes.some((rings) => rings.filter((ring) => holds(ring, x, y)).length % 2 === 1));
    const hits = path.filter((_, at) => inside[at]);
    const visits = inside.filter((one, at) => one && !inside[at - 1]).length;
    return { viewer, fixations: hits.length, dwell: total(hits.map((hit) => hit[3] ?? NaN)), onset: hits[0]?.[2], visits };
  });
  const viewers = [...Map.groupBy(looks, ({ viewer }) => viewer).values()];
  const mean = (name) => meanOfKnown(viewers.map((own) => meanOfKnown(own.map((look) => look[name]))));
  return {
    viewers: viewers.length,
    looked: viewers.filter((own) => own.some(({ fixations }) => fixations)).length,
    fixations: mean("fixations"),
    dwell: looks.some(({ dwell }) => Number.isNaN(dwell)) ? NaN : mean("dwell"),
    onset: mean("onset"),
    visits: mean("visits"),
    share: total(looks.map(({ fixations }) => fixations)) / total(trials.map(({ path }) => path.length)),
  };
}

const outlineOf = (left, top, right, bottom) => [left, top, right, top, right, bottom, left, bottom];

function boxOf(outline) {
  const [xs, ys] = [0, 1].map((axis) => outline.filter((_, at) => at % 2 === axis));
  const [left, top] = [xs, ys].map((values) => values.reduce((a, b) => Math.min(a, b))); // a mask has too many to spread
  const [right, bottom] = [xs, ys].map((values) => values.reduce((a, b) => Math.max(a, b)));
  const isRectangle = String(outline) === String(outlineOf(left, top, right, bottom));
  return { box: [left, top, right - left, bottom - top], isRectangle };
}

// Returns COCO's column-major run-length encoding. Each horizontal edge starts or ends a run in its columns.
function encodeMask(rings, [width, height]) {
  const transitions = [0, width * height];
  for (const corners of rings.map((ring) => chunks(ring, 2))) {
    corners.forEach(([x1, y], index) => {
      const [x2] = corners.at(index - 1);
      for (let x = Math.min(x1, x2); x < Math.max(x1, x2); x += 1) transitions.push(x * height + y);
    });
  }
  transitions.sort((a, b) => a - b);
  return { size: [height, width], counts: transitions.slice(1).map((position, index) => position - transitions[index]) };
}

function listSegmentations({ outlines, maskRings = [] }, size) {
  const polygons = outlines.map((outline) => ({ segmentation: [outline], ...boxOf(outline) }));
  if (!maskRings.length) return polygons;
  return [...polygons, { segmentation: encodeMask(maskRings, size), box: boxOf(maskRings.flat()).box }];
}

function areasFile(pictures) {
  const parts = pictures.flatMap((picture, id) => picture.areas.flatMap((area) =>
    listSegmentations(area, picture.size).map((part) => ({ id, image: picture.name, name: area.name, ...part }))));
  if (parts.every(({ isRectangle }) => isRectangle)) {
    const cell = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`; // never a formula
    const rows = parts.map(({ image, name, box }) => [cell(image), cell(name), ...box]);
    return { suffix: "csv", text: ["\ufeffimage,area,x,y,width,height", ...rows, ""].join("\n") };
  }
  const names = [...new Set(parts.map(({ name }) => name))];
  const coco = {
    images: pictures.map(({ name, size: [width, height] }, id) => ({ id, file_name: name, width, height })),
    categories: names.map((name, id) => ({ id, name })),
    annotations: parts.map(({ id, name, segmentation, box }, at) => (
      { id: at, image_id: id, category_id: names.indexOf(name), segmentation, bbox: box })),
  };
  return { suffix: "json", text: JSON.stringify(coco) };
}
