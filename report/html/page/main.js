// The words at the top, and putting the page together.

// A job that is stuck, has crashed or has no finding opens with that. Otherwise the caveats stand above the findings.
function showHeadline() {
  const lines = data.caveats.split('\n').filter(line => line), count = trouble ? 0 : findings.length;
  const headline = !count ? lines.shift() :
      `${count === 1 ? 'One fix' : `${count} fixes`} would shorten this ${duration(data.step_or_run_ns)} ${report.steps.judged ? 'step' : 'run'}`;
  document.title = `ddptrace: ${count ? findings[0].title : headline}`;
  byId('headline').textContent = headline;
  byId('order').hidden = count < 2;
  // "balanced" says only that the ranks are alike, and would read as if nothing were wrong.
  const countsFindings = count && report.verdict !== 'inconclusive';
  const hasSlowed = !trouble && report.history?.events[0]?.lasts;
  byId('verdict').textContent = countsFindings ? plural(count, 'finding') : hasSlowed ? 'slowed down' : trouble ?? report.verdict;
  byId('verdict').className = countsFindings || hasSlowed ? 'found' : trouble ?? report.verdict;
  byId('summary').classList.toggle('caveats', count > 0 && lines.length > 0);
  byId('summary').append(...lines.map(line => element('p', {}, line)));
  byId('scope').textContent = [
    ...report.run ? [`run ${report.run}`] : [], `${ranks.length.toLocaleString('en')} of ${plural(report.world_size, 'rank')}`,
    `${plural(report.steps.judged, 'step')} judged`, `${plural(report.collectives.matched, 'collective')} matched`,
  ].join(' \u00b7 ');
  byId('warning-count').textContent = plural(report.warnings.length, 'warning');
  byId('warning-count').hidden = report.warnings.length === 0;
  for (const warning of report.warnings.length ? report.warnings : ['None.'])
    byId('warning-list').append(element('li', {}, warning));
}

function worstCell() {
  const slots = stragglerAt.size ? [...stragglerAt.keys()].slice(0, 1) : ranks.map((_, slot) => slot);
  const score = (slot, column) => columns[column].judged ? latenessOf(slot, column) ?? -1 : -2;
  const cells = columns.map((_, column) => ({slot: greatest(slots, slot => score(slot, column)), column}));
  return greatest(cells, ({slot, column}) => score(slot, column));
}

function main() {
  const chosen = columns.length ? worstCell() : null, root = document.documentElement;
  function drawChosen() {
    drawHeat(chosen);
    drawPace(chosen);
    showStep(chosen);
  }
  function draw() {
    drawFindings();
    if (chosen) {
      drawParts();
      drawChosen();
    }
    drawBandwidth();
  }
  function setDark(isDark) {
    root.classList.toggle('dark', isDark);
    draw();
  }
  showHeadline();
  showStacks();
  showFindings();
  showHistory();
  showTables();
  byId('overview').hidden = byId('step').hidden = !chosen;
  for (const id of ['ranks', 'clocks'])
    byId(id).parentElement.hidden = ranks.every(rank => rank.compute_ns === null);
  byId('communication').hidden = report.traffic.length === 0;
  if (chosen) {
    setUpOverview(chosen, (slot, column) => {
      Object.assign(chosen, {slot, column});
      drawChosen();
    });
  }
  for (const id of ['findings', 'timeline', 'evidence', 'bandwidth'])
    onHover(byId(id), event => event.target.dataset.tip);
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  prefersDark.onchange = () => setDark(prefersDark.matches);
  byId('theme').onclick = () => setDark(!root.classList.contains('dark'));
  addEventListener('resize', draw);
  setDark(prefersDark.matches);
  performance.mark('drawn');
}

main();
