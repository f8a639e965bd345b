// The console's page. It keeps no state of its own: it draws the parts that the server sends, and passes on keys and
// clicks. All text goes in as text, never as markup.

const HEARTBEAT_MS = 1000;
const BOUNCE_MS = 400; // a pedal that closes twice is one press
const BURST_MS = 150; // keys that come closer together are a barcode reader's
const MARKS = { class: "●", withheld: "▲", failed: "✕", stopped: "■", measured: "○" };
const REFERENCES = ["#6cbcff", "#ffb454", "#62d2a2", "#d9a0ff", "#f0e442", "#ff8a80"];
const [PLOT_WIDTH, PLOT_HEIGHT] = [2000, 1000]; // the units that a plot's points come in

const $ = (id) => document.getElementById(id);
const state = {};
let socket, starting;
let pressed = -Infinity, typed = -Infinity; // when Start was last pressed, and any key but Space

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function show(id, text) {
  $(id).hidden = !text;
  write(id, text);
}

function write(id, text) {
  if ($(id).textContent !== (text || "")) $(id).textContent = text || "";
}

// A field that somebody is typing in is left alone.
function fill(id, value) {
  if (document.activeElement !== $(id) && $(id).value !== String(value)) $(id).value = value;
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(typeof message === "string" ? message : JSON.stringify(message));
}

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const names = () => ({ subject: $("subject").value, site: $("site").value });
const isBusy = () => ["specimen", "standards"].includes(state.status.phase);

// Drawing, a function for each part of the state.

const draw = {
  rig({ pipeline, device, simulated, classes, steps, instruments, standards, next_standards }) {
    document.title = `gpupath ${pipeline}`;
    write("pipeline", pipeline);
    $("simulated").hidden = !simulated;
    $("preview").hidden = $("light").hidden = !steps;
    $("place").max = steps - 1;
    $("chips").replaceChildren(...instruments.map(([name, , fault]) => make("li", { className: fault ? "fault" : "" }, name)));
    const facts = [...instruments, ["device", device], ["model", classes?.join(", ") ?? "none, so no class is given"]];
    $("instruments").replaceChildren(...facts.flatMap(([name, text, fault]) =>
      [make("dt", {}, name), make("dd", { className: fault ? "fault" : "" }, fault ?? text)]));
    $("standards").hidden = !next_standards;
    write("next-standards", next_standards?.[0]);
    $("next-standards").classList.toggle("due", Boolean(next_standards?.[1]));
    $("standard-list").replaceChildren(...standards.flatMap(([name, age, due, instruction]) =>
      [make("dt", {}, name), make("dd", { className: due ? "due" : "", title: instruction ?? "" }, age)]));
  },

  status(status) {
    const { phase, prompt } = status;
    document.body.classList.toggle("busy", isBusy() || phase === "preview");
    show("notice", status.notice);
    write("light", status.lit ? "☀ Light on" : "Light off");
    $("light").classList.toggle("on", status.lit);
    $("prompt").hidden = !prompt;
    write("instruction", prompt?.[1]);
    write("start-text", prompt ? "Continue" : "Start");
    $("start").disabled = !prompt && !["ready", "preview"].includes(phase);
    $("preview").disabled = $("calibrate").disabled = $("end").disabled = isBusy();
    $("stop").disabled = false;
    $("preview").ariaPressed = phase === "preview";
    $("placing").hidden = phase !== "preview";
    $("progress").value = status.planned ? status.frames / status.planned : 0;
    for (const id of ["subject", "site", "place"]) {
      if (status[id] !== state.filled?.[id]) fill(id, status[id]);
    }
    state.filled = status;
    write("activity", activity(status));
    const next = status.subject ? "Press Start, or the pedal." : "Scan or type the subject, then press Start.";
    write("blank", { watching: "Specimens appear here as they reach the folder.", ready: next }[phase]);
  },

  card(card) {
    if (!card) return;
    const longest = Math.max(...card.headline.split(" ").map((word) => word.length));
    $("headline").style.setProperty("--letters", longest);
    write("headline", card.headline);
    write("mark", MARKS[card.kind]);
    $("shares").replaceChildren(...(card.probabilities ?? []).map(([name, share]) =>
      make("li", { className: name === card.headline ? "called" : "" },
        make("span", {}, name), make("progress", { value: share }), make("span", {}, share.toFixed(2)))));
    const reasons = Map.groupBy(card.reasons, ([, advice]) => advice);
    $("reasons").replaceChildren(...[...reasons].map(([advice, causes]) =>
      make("li", {}, make("strong", {}, advice), ...causes.map(([why]) => make("span", {}, why)))));
    show("trouble", card.trouble);
    cautions("cautions", card.cautions);
    const { running } = card;
    $("running").hidden = !running;
    if (running) {
      write("running-title", `Subject ${card.subject} so far:`);
      write("running-headline", running.headline);
      write("running-detail", running.detail);
      write("running-tally", running.tally);
      cautions("running-cautions", running.cautions);
    }
  },

  gallery(gallery) {
    $("gallery").hidden = !gallery;
    write("said", gallery?.said);
    const kept = new Map([...$("choices").querySelectorAll("img")].map((image) => [image.getAttribute("src"), image]));
    $("choices").replaceChildren(...(gallery?.choices ?? []).map(([number, caption, vetoed]) => {
      const src = `crop/${encodeURIComponent(gallery.name)}/${number}`;
      const onclick = () => send({ do: vetoed ? "restore" : "veto", specimen: gallery.name, number });
      const title = `${vetoed ? "Take back the veto of" : "Veto"} object ${number}`;
      return make("button", { className: vetoed ? "vetoed" : "", title, onclick },
        kept.get(src) ?? make("img", { loading: "lazy", src, alt: "" }), caption);
    }));
  },

  table({ count, rows }) {
    write("count", plural(count, "specimen") + (count > rows.length ? `; the earlier ones are in session.csv` : ""));
    const kept = new Map([...$("rows").children].map((line) => [line.dataset.row, line]));
    $("rows").replaceChildren(...rows.map((row) => kept.get(JSON.stringify(row)) ?? tableRow(row)));
  },

  async picture(picture) {
    if (picture?.jpeg) {
      const bytes = Uint8Array.fromBase64?.(picture.jpeg) ?? Uint8Array.from(atob(picture.jpeg), (each) => each.charCodeAt(0));
      const bitmap = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
      Object.assign($("image"), { width: bitmap.width, height: bitmap.height });
      $("image").getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
    }
    $("image").hidden = !picture?.jpeg;
    $("plot").hidden = !picture?.plot;
    $("blank").hidden = Boolean(picture);
    if (picture?.plot) plot(picture.plot);
    write("caption", picture?.caption);
    Object.assign($("stage").dataset, { of: picture?.of ?? "", frames: picture?.frames ?? "" });
  },
};

function cautions(id, texts = []) {
  $(id).replaceChildren(...texts.map((text) => make("li", {}, `${text}.`)));
}

function activity({ phase, standard, prompt, name, frames, planned, flags, waiting, lag_s, preview_left_s }) {
  const parts = [];
  if (prompt) parts.push("Waiting for you");
  else if (standard) parts.push(`Measuring the ${standard}`);
  else if (name) parts.push(`Recording ${frames} of ${planned}`, ...Object.entries(flags).map(([flag, n]) => `${n} ${flag}`));
  else if (preview_left_s) parts.push(`Not recorded · ${preview_left_s} s left`);
  else if (phase === "preview" || isBusy()) parts.push("Getting ready");
  if (waiting) parts.push(`Analysing ${plural(waiting, "specimen")}${lag_s ? ` · lag ${lag_s} s` : ""}`);
  return parts.join(" · ") || { ready: "Ready", watching: "Watching the folder", exhausted: "No more recordings" }[phase];
}

function tableRow(row) {
  const href = `report/${encodeURIComponent(row.name)}`;
  const link = row.result ? make("a", { href, target: "_blank" }, "Report") : "";
  const verdict = row.probability ? `${row.verdict} ${Number(row.probability).toFixed(2)}` : row.verdict;
  const cells = [row.started.slice(11, 19), row.subject, row.site, verdict, row.note, link];
  const onclick = (event) => {
    if (link && event.target !== link) link.click();
  };
  const line = make("tr", { onclick }, ...cells.map((cell) => make("td", {}, cell)));
  line.dataset.row = JSON.stringify(row);
  return line;
}

// What depends on several parts. A verdict fades as soon as it could be taken for another specimen's.
function relate() {
  const { card, status, table } = state;
  if (!card) return;
  const otherSubject = status.phase !== "watching" && status.subject && status.subject !== card.subject;
  const earlier = Boolean(status.superseded || otherSubject);
  $("card").className = card.kind + (earlier ? " earlier" : "");
  $("card").dataset.name = card.name;
  write("whose", (earlier ? "Earlier: " : "") + ([card.subject, card.site].filter(Boolean).join(" · ") || card.name));
  // A note that is being typed stays with its specimen, even if the next verdict comes meanwhile.
  if (document.activeElement !== $("note")) {
    const row = table.rows.find(({ name }) => name === card.name);
    $("note").hidden = !row;
    if ($("note").dataset.specimen !== card.name || $("note").dataset.saved !== row?.note) $("note").value = row?.note ?? "";
    Object.assign($("note").dataset, { specimen: card.name, saved: row?.note });
  }
}

function ticks([low, high]) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = decade * [1, 2, 5, 10].find((factor) => (high - low) / (decade * factor) <= 7);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

function plot({ x, y, x_label, lines }) {
  const canvas = $("plot"), { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const [left, right, top, bottom] = [64, width - 24, 44, height - 36];
  const across = (share) => left + share * (right - left), up = (share) => bottom - share * (bottom - top);
  Object.assign(pen, { font: "13px system-ui, sans-serif", fillStyle: "#9aa9ba", textAlign: "right", lineJoin: "round" });
  for (const value of ticks(y)) {
    const at = up((value - y[0]) / (y[1] - y[0]));
    pen.fillText(value, left - 10, at + 4);
    pen.globalAlpha = 0.15;
    pen.fillRect(left, at, right - left, 1);
    pen.globalAlpha = 1;
  }
  pen.textAlign = "center";
  (x_label ? ticks(x) : []).forEach((value, n) =>
    pen.fillText(n ? value : `${value} ${x_label}`, across((value - x[0]) / (x[1] - x[0])), bottom + 22));
  pen.textAlign = "left";
  let legend = left, references = 0;
  for (const line of lines) {
    const colour = { main: "#e9eef4", faint: "#3d5f80" }[line.style] ?? REFERENCES[references++ % REFERENCES.length];
    const point = (n) => [across(line.x[n] / PLOT_WIDTH), up(line.y[n] / PLOT_HEIGHT)];
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: line.style === "main" ? 2 : 1.25 });
    pen.beginPath();
    line.y.forEach((value, n) => value < 0 || (line.y[n - 1] >= 0 ? pen.lineTo(...point(n)) : pen.moveTo(...point(n))));
    pen.stroke();
    if (line.name) {
      pen.fillRect(legend, 18, 16, 3);
      pen.fillText(line.name, legend + 22, 24);
      legend += 42 + pen.measureText(line.name).width;
    }
    pen.fillStyle = "#ff2882";
    for (const [px, py] of line.saturated.map(point)) pen.fillRect(px - 3, py - 3, 6, 6);
  }
}

// Keys and clicks.

function start() {
  if ($("start").disabled || performance.now() - pressed < BOUNCE_MS) return;
  pressed = performance.now();
  document.activeElement.blur();
  const { prompt } = state.status;
  send(prompt ? { do: "confirm", number: prompt[0] } : { do: "start", ...names() });
}

$("start").onclick = start;
$("stop").onclick = () => send({ do: "stop" });
$("preview").onclick = () => send({ do: state.status.phase === "preview" ? "stop" : "preview" });
$("calibrate").onclick = () => send({ do: "standards" });
$("end").onclick = () => confirm("End this run and let go of the instruments?") && send({ do: "end" });
$("place").oninput = () => send({ do: "move", number: Number($("place").value) });
$("subject").onchange = $("site").onchange = () => send({ do: "name", ...names() });
$("subject").onfocus = $("site").onfocus = ({ target }) => target.select();
$("note").onchange = () => send({ do: "note", specimen: $("note").dataset.specimen, text: $("note").value });
$("note").onblur = () => setTimeout(relate);
addEventListener("resize", () => state.picture?.plot && plot(state.picture.plot));

// A barcode reader types its code in a burst, which may hold spaces, Tabs and Enters. None of them may press anything.
// So Space counts only if no other key comes just before or just after it. Typing goes to the subject.
addEventListener("keydown", (event) => {
  const { key, target } = event, now = performance.now();
  const typing = target.matches("input:not([type=range])"), inBurst = now - typed < BURST_MS;
  if (key !== " ") {
    typed = now;
    clearTimeout(starting);
  }
  if (key === "Escape") {
    send({ do: "stop" });
  } else if (key === "F2") {
    event.preventDefault();
    if (!event.repeat) start();
  } else if (key === " " && !typing) {
    event.preventDefault();
    target.blur(); // or the key's release would click a button
    if (!event.repeat && !inBurst) {
      clearTimeout(starting);
      starting = setTimeout(start, BURST_MS);
    }
  } else if (key === "Enter" && (typing || inBurst)) {
    event.preventDefault();
    target.blur();
  } else if (key.length === 1 && !typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
    $("subject").focus();
    $("subject").select();
  }
});

function connect() {
  socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
  socket.onopen = () => document.body.classList.remove("offline");
  socket.onmessage = async ({ data }) => {
    const parts = JSON.parse(data);
    Object.assign(state, parts);
    try {
      for (const name of Object.keys(draw)) if (name in parts && name !== "picture") draw[name](parts[name]);
      relate();
      if ("picture" in parts) await draw.picture(parts.picture);
    } finally {
      send("drawn");
    }
  };
  socket.onclose = ({ reason }) => {
    document.body.classList.add("offline");
    for (const id of ["start", "stop", "preview", "calibrate", "end"]) $(id).disabled = true;
    show("notice", reason === "ended" ? "The run has ended. Its specimens are listed in session.csv."
      : `No connection to gpupath${state.status?.lit ? ", and the light may still be on" : ""}. To stop it, use Ctrl-C in its terminal.`);
    if (reason !== "ended") setTimeout(connect, HEARTBEAT_MS);
  };
}

connect();
setInterval(() => send("here"), HEARTBEAT_MS);
// Nobody is watching a preview in a page that is hidden.
document.addEventListener("visibilitychange", () => document.hidden && send({ do: "leave" }));
