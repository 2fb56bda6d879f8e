// One step across the ranks, with the evidence and the command that cuts it out.

const SHADES = [null, ['compute', 'compute'], ['wait', 'wait'], ['transfer', 'transfer'], ['input', 'input'], ['idle', 'idle or other']];
const LONGEST_RUN = 15, MOST_LANES = 16;

// Undoes add_strip in report/html/chart_data.c.
function runsOf(slot, column) {
  const runs = [];
  let parts = 0;
  for (const character of data.strips[slot].split(' ', column + 1)[column]) {
    const code = character.charCodeAt(0) - 35 - (character > '<') - (character > '\\');
    const shade = Math.floor(code / LONGEST_RUN), length = code % LONGEST_RUN + 1;
    if (runs.length && runs.at(-1).shade === shade) runs.at(-1).length += length;
    else runs.push({shade, start: parts, length});
    parts += length;
  }
  return {runs, parts};
}

// The chosen rank, those that others waited for with who waited, and then the most finely drawn.
function lanesFor({slot, column}) {
  const lanes = new Set([slot, ...columns[column].arrivals.slice(0, 5).flatMap(
      ({rank, first_rank}) => [slotOf.get(rank), slotOf.get(first_rank)])]);
  const fineness = ranks.map((_, other) => runsOf(other, column).parts);
  const rest = ranks.map((_, other) => other).sort((a, b) =>
      fineness[b] - fineness[a] || latenessOf(b, column) - latenessOf(a, column));
  const peers = rest.filter(other => !stragglerAt.has(other)).slice(0, MOST_LANES / 4);
  for (const other of [...peers, ...rest])
    if (lanes.size < MOST_LANES) lanes.add(other);
  return [...lanes].sort((a, b) => a - b);
}

function drawTimeline(chosen, lanes) {
  const column = columns[chosen.column], width = byId('timeline').clientWidth, left = 90, pitch = lanes.length > 8 ? 22 : 30;
  const height = lanes.length * pitch + 6, xOf = ns => left + (width - left - 24) * ns / column.span_ns;
  const svg = element('svg', {height: height + 20, role: 'img', 'aria-label': 'The step on each rank'});
  for (const ns of ticks(column.span_ns, width / 120)) {
    svg.append(element('line', {class: 'grid', x1: xOf(ns), x2: xOf(ns), y1: 4, y2: height}),
               element('text', {x: xOf(ns), y: height + 14, 'text-anchor': 'middle'}, duration(ns)));
  }
  lanes.forEach((slot, lane) => {
    const y = lane * pitch + 10, {runs, parts} = runsOf(slot, chosen.column), each = column.span_ns / parts;
    const group = element('g', {'data-rank': ranks[slot].rank}, element('text', {
      x: left - 6, y: y + pitch / 2 - 1, 'text-anchor': 'end', class: stragglerAt.has(slot) ? 'strong' : '',
      'text-decoration': slot === chosen.slot ? 'underline' : 'none',
    }, `rank ${ranks[slot].rank}`));
    for (const {shade, start, length} of runs.filter(run => run.shade)) {
      const [name, label] = SHADES[shade];
      const box = element('rect', {
        x: xOf(start * each), y, width: xOf(length * each) - left, height: pitch - 9,
        fill: `var(--${name})`, class: name, 'shape-rendering': 'crispEdges',
      });
      group.append(tipped(box, `${rankName(slot)}\n${label}: about ${duration(length * each)}`));
    }
    // A wait too short to see would only clutter the picture.
    for (const arrival of column.arrivals.filter(({rank, skew_ns}) => rank === ranks[slot].rank && skew_ns > column.span_ns / 100)) {
      const mark = element('path', {d: `M${xOf(arrival.at_ns)} ${y + 4}l-6-11h12z`, fill: 'var(--ink)', stroke: 'var(--card)', class: 'arrival'});
      group.append(tipped(mark, `${rankName(slot)} arrives last: ${arrival.op}, ${bytes(arrival.bytes)}\n` +
          `Rank ${arrival.first_rank} came ${duration(arrival.skew_ns)} earlier.`));
    }
    svg.append(group);
  });
  byId('timeline').replaceChildren(svg);
}

function pairOfBars(title, own, peers, longest, note = '') {
  const bar = (who, ns, kind) => element('div', {class: kind},
      element('i', {style: `width: ${50 * ns / longest}%`}), `${duration(ns)}, ${who}`);
  return element('div', {class: 'pair'}, tipped(element('b', {}, title + note), title + note),
                 bar('this rank', own, 'own'), bar('its peers', peers, ''));
}

function evidenceNote({own_calls, peers_calls, size_ratio}) {
  if (Math.abs(own_calls - peers_calls) > 0.1 * peers_calls) return `: ${Math.round(own_calls)} calls against ${Math.round(peers_calls)}`;
  return size_ratio > 1.1 ? `: ${size_ratio.toFixed(2)} times the size` : '';
}

function showEvidence({slot}) {
  const named = stragglerAt.get(slot) ?? report.stragglers[0], box = byId('evidence');
  if (!named) {
    box.replaceChildren(element('h2', {}, 'No rank is a straggler'),
                        element('p', {}, 'A straggler is late again and again, by more than the noise in this job explains.'));
    return;
  }
  const titles = {input: 'In the data loader', compute: 'Computing', workload: 'Computing', memcpy: 'Copying', host: 'Held up by its host', unknown: 'Between its calls'};
  const longest = Math.max(named.own_ns, named.peers_ns, ...named.evidence.map(item => item.own_ns), 1);
  box.replaceChildren(
      element('h2', {}, `Why rank ${named.rank} is late: ${named.cause}`),
      pairOfBars(`${titles[named.cause]}, in a late step`, named.own_ns, named.peers_ns, longest),
      ...named.evidence.map(item => pairOfBars(item.name, item.own_ns, item.peers_ns, longest, evidenceNote(item))));
}

function showStep(chosen) {
  const {step} = columns[chosen.column], lanes = lanesFor(chosen), isPart = lanes.length < ranks.length;
  const lateness = latenessOf(chosen.slot, chosen.column), isAlone = columns[chosen.column].first === columns[chosen.column].last;
  byId('step-title').textContent = (step === null ? 'The whole run' : `Step ${step}`) +
      (isAlone ? '' : `, the worst of ${stepName(columns[chosen.column])}`) +
      (lateness ? `: rank ${ranks[chosen.slot].rank} is ${isAlone ? '' : 'up to '}${duration(lateness)} late` : '');
  byId('step-legend').replaceChildren(...legend(SHADES.slice(1)), element('span', {}, '\u25bc arrives last, while others wait'));
  byId('step-note').textContent = (isPart ? `${lanes.length} of ${plural(ranks.length, 'rank')}. ` : '') +
      'Communication that compute hides is drawn as compute. ' +
      `Rank ${ranks[chosen.slot].rank} is drawn in parts of ${duration(columns[chosen.column].span_ns / runsOf(chosen.slot, chosen.column).parts)}.`;
  byId('command').textContent = [
    'ddptrace merge', ...step === null ? [] : [`--steps ${step}:${step}`],
    ...isPart ? [`--ranks ${lanes.map(slot => ranks[slot].rank)}`] : [],
    `-o ${step === null ? 'run' : `step-${step}`}.pftrace`, data.inputs,
  ].join(' ');
  drawTimeline(chosen, lanes);
  showEvidence(chosen);
}
