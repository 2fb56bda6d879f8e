// The heat map, with the step time below it and each rank's bar beside it. Where ranks must share
// a row, it shows the worst of them.

const LEFT = 150, TOP = 2, MOST_ROWS = 128;
const PARTS = [
  ['compute', 'compute', 'compute_ns'], ['copies', 'copies', 'copies_ns'],
  ['input', 'input', 'input_ns'], ['idle', 'idle', 'idle_ns'], ['wait', 'wait', 'exposed_wait_ns'],
  ['transfer', 'transfer', 'exposed_transfer_ns'], ['unmatched', 'unmatched', 'exposed_unmatched_ns'],
];

function makeRows() {
  const firstOfHost = new Map();
  ranks.forEach(({host}, slot) => firstOfHost.has(host) || firstOfHost.set(host, slot));
  const place = slot => firstOfHost.get(ranks[slot].host);
  const order = ranks.map((_, slot) => slot).sort((a, b) => place(a) - place(b));
  const each = 2 ** Math.max(Math.ceil(Math.log2(ranks.length / MOST_ROWS)), 0);
  return Array.from({length: Math.ceil(ranks.length / each)}, (_, i) => order.slice(i * each, (i + 1) * each));
}

const rows = makeRows();
const rowHeight = Math.max(Math.min(Math.floor(300 / rows.length), 30), 3);
const mapHeight = rows.length * rowHeight;
const latenessOf = (slot, column) => data.lateness_ns[slot][column];
const latestIn = (row, column) => greatest(rows[row], slot => latenessOf(slot, column) ?? -1);
const rowOf = slot => rows.findIndex(row => row.includes(slot));
const rowAt = event => Math.floor((event.offsetY - TOP) / rowHeight);
const columnWidth = () => (byId('heat').clientWidth - LEFT - 2) / columns.length;
const columnAt = event => Math.floor((event.offsetX - LEFT) / columnWidth());

function ownTime(slot) {
  const parts = ranks[slot].breakdown;
  return parts ? parts.compute_ns + parts.copies_ns + parts.input_ns + parts.idle_ns : -1;
}

const slowestIn = row => greatest(rows[row], slot => stragglerAt.has(slot) * 1e18 + ownTime(slot));

function heatPalette() {
  const stops = ['cold', 'warm', 'hot'].map(name => colour(name).match(/\w\w/g).map(hex => parseInt(hex, 16)));
  return Array.from({length: 33}, (_, level) => {
    const from = Math.min(Math.floor(level / 16), 1), share = level / 16 - from;
    return `rgb(${stops[from].map((low, i) => Math.round(low + share * (stops[from + 1][i] - low)))})`;
  });
}

function shorten(pen, text, width) {
  if (pen.measureText(text).width <= width) return text;
  while (text && pen.measureText(`${text}\u2026`).width > width) text = text.slice(0, -1);
  return `${text}\u2026`;
}

// Named ranks come first, and any label gives way to one that is already there.
function drawLabels(pen) {
  const taken = [];
  function label(row, text, isNamed) {
    const y = Math.min(Math.max(TOP + (row + 0.5) * rowHeight, 7), TOP + mapHeight - 5);
    if (taken.some(other => Math.abs(other - y) < (rowHeight < 13 ? 20 : 13))) return;
    taken.push(y);
    pen.font = `${isNamed ? 'bold ' : ''}12px system-ui, sans-serif`;
    pen.fillStyle = colour(isNamed ? 'alarm' : 'faint');
    pen.textAlign = 'right';
    pen.fillText(text, LEFT - 5, y);
    const host = ranks[isNamed ? slowestIn(row) : rows[row][0]].host;
    const room = LEFT - 12 - pen.measureText(text).width;
    pen.textAlign = 'left';
    if (host && (isNamed || !row || ranks[rows[row - 1][0]].host !== host || rowHeight < 13))
      pen.fillText(shorten(pen, host, room), 0, y);
  }
  for (const slot of stragglerAt.keys())
    label(rowOf(slot), `rank ${ranks[slot].rank} \u25b6`, true);
  rows.forEach(([slot], row) => label(row, `rank ${ranks[slot].rank}`, false));
}

function drawHeat(chosen) {
  const pen = prepare(byId('heat'), TOP + mapHeight + 2), palette = heatPalette();
  const width = columnWidth(), gap = rowHeight > 8 && width > 6 ? 1 : 0;
  const left = column => Math.round(LEFT + column * width);
  rows.forEach((_, row) => columns.forEach((_, column) => {
    const lateness = latenessOf(latestIn(row, column), column);
    if (lateness === null) return;
    pen.fillStyle = palette[Math.round(32 * Math.min(lateness / data.full_scale_ns, 1))];
    pen.fillRect(left(column), TOP + row * rowHeight, Math.max(left(column + 1) - left(column) - gap, 1), rowHeight - gap);
  }));
  pen.fillStyle = colour('faint');
  rows.forEach(([slot], row) => {
    if (row && rowHeight > 8 && ranks[slot].host !== ranks[rows[row - 1][0]].host)
      pen.fillRect(0, TOP + row * rowHeight - 1, left(columns.length), 1);
  });
  drawLabels(pen);
  pen.strokeStyle = colour('ink');
  pen.lineWidth = 2;
  const margin = rowHeight > 8 && width > 6 ? 0 : 2;
  pen.strokeRect(left(chosen.column) - margin, TOP + rowOf(chosen.slot) * rowHeight - margin,
                 width - gap + 2 * margin, rowHeight - gap + 2 * margin);
}

function drawPace(chosen) {
  const height = 56, pen = prepare(byId('pace'), height + 30), width = columnWidth();
  const longest = greatest(columns, column => column.step_ns).step_ns, [judged, spared, ink] = ['idle', 'line', 'faint'].map(colour);
  columns.forEach((column, i) => {
    const bar = height * column.step_ns / longest;
    pen.fillStyle = i === chosen.column ? ink : column.judged ? judged : spared;
    pen.fillRect(LEFT + i * width, 10 + height - bar, Math.max(width - 1, 1), bar);
  });
  pen.fillStyle = ink;
  pen.textAlign = 'right';
  pen.fillText(duration(longest), LEFT - 5, 14);
  pen.fillText('step time', LEFT - 5, 10 + height / 2);
  pen.fillText('step', LEFT - 24, height + 21);
  pen.textAlign = 'center';
  const stride = Math.ceil(48 / width);
  for (let i = 0; i < columns.length && (i + 0.5) * width + 14 < columns.length * width; i += stride)
    pen.fillText(columns[i].first ?? 'all', LEFT + (i + 0.5) * width, height + 21);
}

function drawParts() {
  const canvas = byId('parts'), pen = prepare(canvas, TOP + mapHeight + 20), colours = PARTS.map(([name]) => colour(name));
  const longest = greatest(ranks, rank => rank.breakdown?.step_ns ?? 0).breakdown?.step_ns ?? 0;
  const scale = canvas.clientWidth / longest, gap = rowHeight > 8 ? Math.ceil(rowHeight / 6) : 0;
  rows.forEach((_, row) => {
    const parts = ranks[slowestIn(row)].breakdown;
    let x = 0;
    PARTS.forEach(([, , key], i) => {
      pen.fillStyle = colours[i];
      pen.fillRect(x, TOP + row * rowHeight, (parts?.[key] ?? 0) * scale, rowHeight - gap);
      x += (parts?.[key] ?? 0) * scale;
    });
  });
  pen.fillStyle = colour('faint');
  pen.fillText('0', 0, TOP + mapHeight + 10);
  pen.textAlign = 'right';
  pen.fillText(duration(longest), canvas.clientWidth, TOP + mapHeight + 10);
}

function describeCell(slot, column) {
  const lateness = latenessOf(slot, column);
  return `${rankName(slot)}, ${stepName(columns[column])}\n` +
      (lateness === null ? 'No figure to compare' : lateness ? `${duration(lateness)} later than its peers` : 'Not late') +
      (columns[column].judged ? '' : '\nWarm-up or a ragged edge: not judged');
}

function describeParts(slot) {
  const parts = ranks[slot].breakdown;
  const lines = PARTS.filter(([, , key]) => parts?.[key]).map(([, label, key]) => `${label}: ${duration(parts[key])}`);
  return [rankName(slot), ...lines].join('\n');
}

// `choose` takes a slot and a column. `chosen` is kept up to date by the caller.
function setUpOverview(chosen, choose) {
  const [heat, pace, parts] = ['heat', 'pace', 'parts'].map(byId);
  const cellAt = event => rows[rowAt(event)] && columns[columnAt(event)] ?
      [latestIn(rowAt(event), columnAt(event)), columnAt(event)] : null;
  onHover(heat, event => cellAt(event) && describeCell(...cellAt(event)));
  heat.onclick = event => cellAt(event) && choose(...cellAt(event));
  heat.onkeydown = event => {
    const move = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]}[event.key];
    if (!move) return;
    event.preventDefault();
    const row = rowOf(chosen.slot) + move[0], column = chosen.column + move[1];
    if (rows[row] && columns[column]) choose(latestIn(row, column), column);
  };
  onHover(pace, event => {
    const column = columns[columnAt(event)];
    return column && `${stepName(column)}: ${column.first === column.last ? '' : 'at most '}${duration(column.step_ns)}`;
  });
  pace.onclick = event => columns[columnAt(event)] && choose(chosen.slot, columnAt(event));
  onHover(parts, event => rows[rowAt(event)] && describeParts(slowestIn(rowAt(event))));
  parts.onclick = event => rows[rowAt(event)] && choose(slowestIn(rowAt(event)), chosen.column);

  byId('heat-legend').append(
      element('span', {}, 'on time', element('i', {class: 'ramp'}), `${duration(data.full_scale_ns)} late or more`),
      element('span', {}, 'Click a cell, or use the arrow keys, to see that step below.'));
  const shown = PARTS.filter(([, , key]) => ranks.some(rank => rank.breakdown?.[key]));
  byId('parts-legend').append(...legend(shown));
  byId('heat-note').textContent = 'A late rank takes longer over its own work than its peers, who then wait for it.' +
      (rows[0].length > 1 ? ` Each row shows the worst of ${rows[0].length} ranks.` : '') +
      (columns[0].first !== columns[0].last ? ' Each column shows the worst of its steps.' : '');
}
