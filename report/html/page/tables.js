// The sortable tables, and the chart of bandwidth.

const ROWS_AT_FIRST = 16;
const asText = value => value ?? '-';

// Each field is [title, what to sort by, how to show that].
function sortableTable(id, items, fields, {sortBy = null, isNamed = () => false} = {}) {
  const body = element('tbody'), more = element('button', {type: 'button', class: 'more'}, `Show all ${items.length}`);
  let shown = ROWS_AT_FIRST, order = items;
  const kindOf = show => show === asText ? 'text' : '';
  function fill() {
    body.replaceChildren(...order.slice(0, shown).map(item => element('tr', {class: isNamed(item) ? 'named' : ''},
        ...fields.map(([, value, show]) => element('td', {class: kindOf(show), 'data-value': value(item) ?? ''}, show(value(item)))))));
    more.hidden = shown >= items.length;
  }
  function sort(index, sign) {
    const value = fields[index][1];
    heads.forEach(head => head.removeAttribute('aria-sort'));
    heads[index].setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
    order = [...items].sort((a, b) => (value(a) === null) - (value(b) === null) ||
        sign * (typeof value(a) === 'string' ? value(a).localeCompare(value(b), 'en', {numeric: true}) : value(a) - value(b)));
    fill();
  }
  const heads = fields.map(([title, , show], index) => {
    const button = element('button', {type: 'button'}, title);
    button.onclick = () => sort(index, heads[index].getAttribute('aria-sort') === 'descending' ? 1 : -1);
    return element('th', {scope: 'col', class: kindOf(show)}, button);
  });
  more.onclick = () => { shown = Infinity; fill(); };
  byId(id).append(element('div', {class: 'scroll'}, element('table', {}, element('thead', {}, element('tr', {}, ...heads)), body)), more);
  if (sortBy === null || items.length <= ROWS_AT_FIRST) fill();
  else sort(fields.findIndex(([title]) => title === sortBy), -1);
}

const number = (digits, unit = '') => value => value === null ? '-' : value.toFixed(digits) + unit;
const rate = value => value === null ? '-' : `${+value.toPrecision(3)}`;

function showTables() {
  const namedAs = rank => stragglerAt.get(slotOf.get(rank.rank));
  const who = [['rank', rank => rank.rank, String], ['host', rank => rank.host, asText]];
  sortableTable('ranks', ranks, [
    ...who, ['cause', rank => namedAs(rank)?.cause ?? null, asText],
    ['wait', rank => rank.wait_ns, duration], ['exposed wait', rank => rank.exposed_wait_ns, duration],
    ['transfer', rank => rank.transfer_ns, duration], ['wait it caused', rank => rank.caused_wait_ns, duration],
    ['times last', rank => rank.last_arrivals, number(0)], ['mean step', rank => rank.breakdown?.step_ns ?? null, duration],
    ['overlap', rank => rank.breakdown?.overlap ?? null, share => number(0, '%')(share && 100 * share)],
  ], {sortBy: 'wait it caused', isNamed: namedAs});
  sortableTable('clocks', ranks, [
    ...who, ['offset', rank => rank.clock.offset_ns, duration], ['drift', rank => rank.clock.drift_ppm, number(2, ' ppm')],
    ['bound', rank => rank.clock.uncertainty_ns, duration], ['source', rank => rank.clock.source, asText],
  ], {sortBy: 'bound'});
  sortableTable('traffic', report.traffic, [
    ['group', row => row.group, asText], ['ranks', row => row.members, asText], ['operation', row => row.op, asText],
    ['size', row => row.bytes, bytes], ['count', row => row.count, String],
    ['median skew', row => row.skew_ns.median, duration], ['median transfer', row => row.transfer_ns.median, duration],
    ['p95 transfer', row => row.transfer_ns.p95, duration], ['algbw GB/s', row => row.algbw_gb_s, rate], ['busbw GB/s', row => row.busbw_gb_s, rate],
  ], {isNamed: isSlow});
}

const slowGroups = new Set(report.slow_groups.map(({group, members}) => `${group} ${members}`));
const isSlow = ({group, members}) => slowGroups.has(`${group} ${members}`);

function drawBandwidth() {
  const points = report.traffic.filter(row => row.bytes > 0 && row.busbw_gb_s > 0);
  if (points.length === 0) {
    byId('bandwidth').replaceChildren(element('p', {class: 'note'}, 'It is not known: sizes or members are missing.'));
    return;
  }
  const width = byId('bandwidth').clientWidth, height = 170, left = 80;
  const low = Math.floor(Math.log2(greatest(points, row => -row.bytes).bytes)) - 1;
  const high = Math.ceil(Math.log2(greatest(points, row => row.bytes).bytes)) + 1;
  const top = 1.1 * greatest(points, row => row.busbw_gb_s).busbw_gb_s;
  const xOf = power => left + (width - left - 30) * (power - low) / (high - low), yOf = value => height * (1 - value / top) + 6;
  const svg = element('svg', {height: height + 34, role: 'img', 'aria-label': 'Bus bandwidth by message size'});
  for (const value of ticks(top, 4)) {
    svg.append(element('line', {class: 'grid', x1: left, x2: width, y1: yOf(value), y2: yOf(value)}),
               element('text', {x: left - 6, y: yOf(value) + 4, 'text-anchor': 'end'}, `${rate(value)} GB/s`));
  }
  for (let power = Math.max(low, 0); power <= high; power += Math.ceil((high - low) / (width / 90)))
    svg.append(element('text', {x: xOf(power), y: height + 24, 'text-anchor': 'middle'}, bytes(2 ** power)));
  // Of points that would cover each other, one is drawn.
  const taken = new Set();
  for (const row of points) {
    const x = Math.round(xOf(Math.log2(row.bytes))), y = Math.round(yOf(row.busbw_gb_s));
    if (taken.size === taken.add(`${x >> 1} ${y >> 1} ${isSlow(row)}`).size) continue;
    const point = isSlow(row) ? element('path', {d: `M${x} ${y - 7}l7 7-7 7-7-7z`, fill: 'var(--alarm)'}) :
                                element('circle', {cx: x, cy: y, r: 5, fill: 'var(--compute)', stroke: 'var(--card)'});
    svg.append(tipped(point, `${row.op} of ${bytes(row.bytes)}, ranks ${row.members}\n${rate(row.busbw_gb_s)} GB/s on the bus` +
                                 (isSlow(row) ? '\nThis group is slower than its siblings.' : '')));
  }
  byId('bandwidth').replaceChildren(svg);
}
