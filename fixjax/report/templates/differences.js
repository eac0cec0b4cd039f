{
  const { names, metrics, tests } = JSON.parse(document.getElementById("tests").textContent);
  const [first, second, body] = ["first", "second", "difference"].map((id) => document.getElementById(id));
  const score = (number) => number?.toFixed(3).replace(/^-(?=0\.000)/, "").replace("-", "−") ?? "–";
  const negated = (number) => number && -number;

  function show() {
    const turned = tests[`${second.value},${first.value}`] ?? [];
    const rows = tests[`${first.value},${second.value}`]
      ?? turned.map(([metric, difference, low, high, p]) => [metric, ...[difference, high, low].map(negated), p]);
    body.replaceChildren();
    for (const [metric, difference, low, high, p] of rows) {
      const { title, lowerIsBetter } = metrics[metric];
      const better = ((difference < 0) === lowerIsBetter ? first : second).selectedOptions[0].text;
      const tested = p === null
        ? ["–", "–", "not tested"]
        : [`${score(low)} to ${score(high)}`, p < 0.001 ? "< 0.001" : Number(p.toPrecision(2)), p < 0.05 ? better : "not clear"];
      const row = body.insertRow();
      row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: title }));
      for (const text of [score(difference), ...tested]) row.insertCell().textContent = text;
    }
  }

  [first, second].forEach((chooser, place) => {
    chooser.append(...names.map((name, index) => new Option(name, index, false, index === place)));
    chooser.addEventListener("input", show);
  });
  show();
}
