// The pictures of findings. Each is a function of a finding and a width, which returns a <figure>.

const PLOT = {left: 74, right: 10, top: 20, height: 140, below: 38}, WIDEST_BAR = 72;
const BY_TURNS = ['gc', 'jitter', 'imbalance'];
const inAStep = report.steps.judged ? 'in a step' : 'in the run';
const brief = ns => duration(ns).replace(/\.0+ /, ' ');

// The grid and the titles of the axes. `marks` are the values on the upright axis.
function plot(width, {xTitle, yTitle, low = 0, high, marks = ticks(high, 5), show = brief}) {
  const {left, top, height} = PLOT, right = width - PLOT.right, bottom = top + height;
  const yOf = value => bottom - height * (value - low) / (high - low || 1);
  const svg = element('svg', {height: bottom + PLOT.below, role: 'img', 'aria-label': `${yTitle} by ${xTitle}`},
      element('text', {x: (left + right) / 2, y: bottom + 33, 'text-anchor': 'middle', class: 'x-title'}, xTitle),
      element('text', {transform: `translate(11 ${top + height / 2}) rotate(-90)`, 'text-anchor': 'middle', class: 'y-title'}, yTitle));
  for (const value of marks) {
    svg.append(element('line', {class: 'grid', x1: left, x2: right, y1: yOf(value), y2: yOf(value)}),
               element('text', {x: left - 5, y: yOf(value) + 4, 'text-anchor': 'end'}, show(value)));
  }
  return {svg, left, right, bottom, yOf};
}

function figure(svg, keys, caption) {
  return element('figure', {}, element('p', {class: 'legend'}, ...keys), svg, element('figcaption', {class: 'note'}, caption));
}

const dashedKey = text => element('span', {}, element('i', {class: 'dashed'}), text);

// Each bar is {label, ns, marked, tip, isBlamed}, where `marked` is the part of it that is at issue.
function barPlot(width, bars, titles, {marksFromBelow = false} = {}) {
  const frame = plot(width, {...titles, high: greatest(bars, bar => bar.ns).ns}), {svg, left, right, bottom, yOf} = frame;
  const pitch = (right - left) / bars.length, thickness = Math.min(pitch - (pitch > 4) * Math.max(pitch / 6, 1), WIDEST_BAR);
  const xOf = i => left + (i + 0.5) * pitch;
  bars.forEach(({label, ns, marked, tip}, i) => {
    const box = (from, to, kind) => tipped(element('rect', {
      x: xOf(i) - thickness / 2, y: yOf(to), width: thickness, height: yOf(from) - yOf(to), class: kind,
    }), tip);
    svg.append(element('g', {'data-label': label}, box(0, ns, 'plain'),
                       marksFromBelow ? box(0, marked, 'marked') : box(ns - marked, ns, 'marked')));
  });
  // Blamed bars are labelled first, and any label gives way to one that is already there.
  const room = 8 * String(bars.at(-1).label).length + 10, taken = [];
  const stride = roundStride(Math.ceil((room + 8) / pitch));
  const places = [...bars.keys()];
  for (const i of [...places.filter(i => bars[i].isBlamed), ...places.filter(i => pitch >= room || i % stride === 0)]) {
    if (taken.some(other => Math.abs(other - i) * pitch < room)) continue;
    taken.push(i);
    svg.append(element('text', {
      x: Math.min(xOf(i), width - room / 2 + 4), y: bottom + 15, 'text-anchor': 'middle', class: bars[i].isBlamed ? 'strong' : '',
    }, bars[i].label));
  }
  return {...frame, xOf, pitch};
}

// Words above the plot, kept within its width.
function remark(width, x, y, text) {
  const half = 3.7 * text.length;
  return element('text', {x: Math.max(Math.min(x, width - half), half), y, 'text-anchor': 'middle', class: 'strong remark'}, text);
}

function stepsPicture(finding, width) {
  const bars = finding.by_step.map(bar => ({
    label: bar.first, ns: bar.step_ns, marked: bar.gain_ns,
    tip: `${stepName(bar)}: ${duration(bar.step_ns)}\nThe fix saves ${duration(bar.gain_ns)}` +
        (bar.latest_rank === null ? '' : `\nRank ${bar.latest_rank} is latest`),
  }));
  const {svg, xOf, yOf, pitch, bottom} = barPlot(width, bars, {xTitle: 'step', yTitle: 'step time'});
  const namesRanks = BY_TURNS.includes(finding.kind) && !finding.onset && pitch >= 7.5 * String(ranks.at(-1).rank).length + 2;
  const names = finding.by_step.flatMap(({latest_rank, step_ns, gain_ns}, i) => namesRanks && latest_rank !== null && gain_ns > step_ns / 20 ?
      [element('text', {x: xOf(i), y: yOf(step_ns) - 4, 'text-anchor': 'middle', class: 'latest'}, latest_rank)] : []);
  svg.append(...names);
  if (finding.onset) {
    const x = xOf(finding.by_step.findIndex(bar => bar.first === finding.onset.step)) - pitch / 2;
    svg.append(element('line', {class: 'guide onset', x1: x, x2: x, y1: PLOT.top - 5, y2: bottom}),
               remark(width, x, 11, `began at step ${finding.onset.step}`));
  }
  const shared = finding.steps_in_bar > 1 ?
      ` A bar is the ${finding.kind === 'stall' ? 'worst' : 'mean'} of ${plural(finding.steps_in_bar, 'step')}.` : '';
  return figure(svg, legend([['alarm', 'what the fix saves'], ['idle', 'what would remain']]),
                `The time of each judged step, and how much of it the fix would save.${names.length ? ' Above a bar is the rank that was latest.' : ''}${shared}`);
}

// Where ranks must share a bar it shows a blamed one, or else the one with the most.
function barsOfRanks(finding, width) {
  const blamed = new Set(finding.ranks), isBlamed = slot => blamed.has(ranks[slot].rank);
  const each = 2 ** Math.max(Math.ceil(Math.log2(4 * ranks.length / Math.max(width - PLOT.left - PLOT.right, 4))), 0);
  const slots = [...ranks.keys()];
  const bars = slots.filter(slot => slot % each === 0).map(first => {
    const slot = greatest(slots.slice(first, first + each), slot => isBlamed(slot) * 1e15 + finding.by_rank[slot]);
    return {slot, label: ranks[isBlamed(slot) ? slot : first].rank, isBlamed: isBlamed(slot), ns: finding.by_rank[slot]};
  });
  return {bars, shared: each > 1 ? ` A bar is the worst of ${each} ranks.` : ''};
}

// One figure for each rank, with the finding's ranks set off from the rest.
function blamedRanksPicture(finding, width, {yTitle, blamed, caption}) {
  const {bars, shared} = barsOfRanks(finding, width);
  for (const bar of bars)
    Object.assign(bar, {marked: bar.isBlamed * bar.ns, tip: `${rankName(bar.slot)}: ${duration(bar.ns)}`});
  const {svg, left, right, xOf, yOf} = barPlot(width, bars, {xTitle: 'rank', yTitle});
  const named = new Set(finding.ranks), keys = legend([['alarm', blamed]]);
  const others = finding.by_rank.filter((_, slot) => !named.has(ranks[slot].rank)).sort((a, b) => a - b);
  const median = others[(others.length - 1) >> 1], worst = greatest(bars, bar => bar.marked);
  if (others.length) keys.push(...legend([['idle', 'other ranks']]));
  if (median) {
    svg.append(element('line', {class: 'guide', x1: left, x2: right, y1: yOf(median), y2: yOf(median)}));
    keys.push(dashedKey(`their median, ${duration(median)}`));
  }
  svg.append(remark(width, xOf(bars.indexOf(worst)), yOf(worst.ns) - 6, duration(worst.ns)));
  return figure(svg, keys, caption + shared);
}

// Each rank's step, with the part of it that the finding is about.
function partOfStepPicture(finding, width, part) {
  const {bars, shared} = barsOfRanks(finding, width);
  for (const bar of bars) {
    const marked = bar.ns, ns = Math.max(ranks[bar.slot].breakdown?.step_ns ?? data.step_or_run_ns, marked);
    Object.assign(bar, {ns, marked, tip: `${rankName(bar.slot)}\n${part}: ${duration(marked)} of ${duration(ns)}`});
  }
  const {svg} = barPlot(width, bars, {xTitle: 'rank', yTitle: `time ${inAStep}`}, {marksFromBelow: true});
  const mean = finding.by_rank.reduce((sum, ns) => sum + ns) / ranks.length;
  return figure(svg, legend([['alarm', `${part}: ${duration(mean)}${ranks.length > 1 ? ' on average' : ''}`], ['idle', 'the rest']]),
                `Each rank's ${report.steps.judged ? 'mean step' : 'run'}, and the part of it spent ${part}.${shared}`);
}

function sizesPicture({samples}, width) {
  function axis(key, count) {
    const least = Math.min(...samples.map(point => point[key]), 1), most = Math.max(...samples.map(point => point[key]), 1);
    const margin = (most - least) / 20 || 0.01, low = least - margin, high = most + margin, stride = roundStride((high - low) / count);
    const first = Math.ceil(low / stride);
    return {low, high, marks: Array.from({length: Math.floor(high / stride) - first + 1}, (_, i) => (first + i) * stride)};
  }
  const show = ratio => `${+ratio.toFixed(3)}\u00d7`, across = axis('size', width / 90);
  const {svg, left, right, bottom, yOf} = plot(width, {xTitle: 'size of the input', yTitle: 'compute time', ...axis('work', 5), show});
  const xOf = size => left + (right - left) * (size - across.low) / (across.high - across.low);
  for (const size of across.marks)
    svg.append(element('text', {x: Math.min(xOf(size), width - 16), y: bottom + 15, 'text-anchor': 'middle'}, show(size)));
  svg.append(element('line', {class: 'guide', x1: left, x2: right, y1: yOf(1), y2: yOf(1)}));
  for (const {size, work} of samples) {
    svg.append(tipped(element('circle', {cx: xOf(size), cy: yOf(work), r: 3, class: work > 1 ? 'marked' : 'plain'}),
                      `${size.toFixed(2)} times the size, ${work.toFixed(2)} times the compute time`));
  }
  return figure(svg, [...legend([['alarm', 'slower than its peers'], ['idle', 'faster']]), dashedKey('their mean')],
                'A dot is one rank in one step, against the mean of its peers in that step. The larger its input, the longer it computes.');
}

// The time that `by_rank` holds, for the kinds in which it is a part of every rank's step.
const PART_OF = {
  input: 'in the data loader', gc: 'collecting garbage', jitter: 'lagging behind peers', imbalance: 'waiting for others',
  launch: 'with the GPU idle', exposed_transfer: 'idle in transfers', pipeline_bubble: 'waiting for other stages',
  stall: 'stalled', slowdown: 'beyond the earlier time',
};
const BLAME_OF = {
  slow_rank: {yTitle: `own time ${inAStep}`, blamed: 'late', caption: `Each rank's mean time ${inAStep}, without its waits and transfers.`},
  pipeline_stage: {yTitle: `compute ${inAStep}`, blamed: 'heavy stage', caption: `How long each rank computes ${inAStep}. Even stages would be level.`},
  slow_link: {
    yTitle: 'extra transfer time', blamed: 'on the slow link',
    caption: `How much longer each rank's transfers take ${inAStep} than the same transfers elsewhere. A sound rank has no bar.`,
  },
};
const DRAWN_BY_STEP = ['slowdown', 'stall', 'gc', 'input', 'jitter', 'imbalance'];

function pictureOfKind(finding, width) {
  const {kind} = finding, blame = BLAME_OF[kind === 'stall' && finding.ranks.length ? 'slow_rank' : kind];
  if (finding.samples.length) return sizesPicture(finding, width);
  return blame ? blamedRanksPicture(finding, width, blame) : partOfStepPicture(finding, width, finding.cause === 'memcpy' ? 'idle in copies' : PART_OF[kind]);
}

// The functions that draw a finding. One step or one rank shows no pattern, so the other is drawn.
function picturesOf(finding) {
  if (finding.is_unsampled) return [];  // the judged steps do not hold it
  const hasSteps = finding.by_step.length > 1;
  if (hasSteps && !finding.samples.length && (DRAWN_BY_STEP.includes(finding.kind) || ranks.length === 1))
    return [stepsPicture];
  return hasSteps && finding.onset ? [pictureOfKind, stepsPicture] : [pictureOfKind];
}
