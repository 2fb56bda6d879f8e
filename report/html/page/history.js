// The step time over a long run, of whose older steps only a summary is left.

function showHistory() {
  const {history} = report, periods = history?.periods.filter(period => period.first_step !== 0) ?? [];
  if (!periods.length) return;
  const [width, height, left, top] = [1200, 110, 70, 18], ofSteps = history.unit === 'step';
  const x = time => left + (width - left) * Math.min(Math.max(time / (history.duration_ns || 1), 0), 1);
  const slowest = greatest(periods, period => period.step_ns).step_ns || 1;
  const timeOf = time => new Date(Date.parse(history.start) + time / 1e6).toISOString().slice(0, 19).replace('T', ' ');
  const bars = periods.map((period, i) => {
    const end = periods[i + 1]?.time_ns ?? history.duration_ns, bar = height * period.step_ns / slowest;
    const isMarked = history.events.some(event => event.time_ns < end && event.time_ns + event.duration_ns > period.time_ns + 1e3);
    const name = ofSteps ? stepName({first: period.first_step, last: period.first_step + period.count - 1}) : plural(period.count, 'call');
    return tipped(element('rect', {x: x(period.time_ns), y: top + height - bar, height: bar, fill: `var(--${isMarked ? 'alarm' : 'idle'})`,
                                   width: Math.max(x(end) - x(period.time_ns) - 1, 1)}),
        `${timeOf(period.time_ns)} UTC, ${name}: mean ${duration(period.step_ns)}, longest ${duration(period.longest_ns)}`);
  });
  const label = (at, y, anchor, text) => element('text', {x: at, y, 'text-anchor': anchor}, text), cut = x(history.detail.time_ns);
  const chart = element('svg', {viewBox: `0 0 ${width} ${top + height + 20}`, role: 'img', 'aria-label': 'Step time over the whole run'}, ...bars,
      element('line', {x1: cut, x2: cut, y1: 0, y2: top + height, stroke: 'var(--ink)'}),
      label(cut - 5, 12, 'end', 'only the summary is left before this'), label(left - 5, top + 8, 'end', duration(slowest)),
      label(left, top + height + 16, 'start', `${timeOf(0)} UTC`), label(width, top + height + 16, 'end', `${timeOf(history.duration_ns)} UTC`));
  onHover(chart, event => event.target.dataset.tip);
  byId('overview').before(element('section', {id: 'history'},
      element('h2', {}, `${ofSteps ? 'Step time' : 'Time from call to call'} over the run`), chart));
}
