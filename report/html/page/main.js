// The words at the top, and putting the page together.

function showVerdict() {
  const [first, ...rest] = report.summary.split('\n').filter(line => line);
  const several = report.stragglers.length > 1, names = report.stragglers.slice(0, 6).map(({rank}) => rank);
  const unnamed = report.stragglers.length - names.length, lastName = unnamed ? `${unnamed} more` : names.pop();
  const headline = several ? `Ranks ${names.join(', ')} and ${lastName} hold up the job.` : first;
  const lines = several ? [first, ...rest] : rest;
  // With a straggler the cause and the gain lead, and the page shows the rest in pictures.
  const firstCause = lines.findIndex(line => line.startsWith('Cause: '));
  const leads = (line, i) => firstCause < 0 || i <= firstCause || /^(Without |The gain |That is less)/.test(line) || /no usable file/.test(line);
  const folded = lines.filter((line, i) => !leads(line, i));
  document.title = `ddptrace: ${headline}`;
  byId('headline').textContent = headline;
  byId('verdict').textContent = byId('verdict').className = report.verdict;
  byId('summary').append(...lines.filter(leads).map(line => element('p', {class: 'lead'}, line)));
  if (folded.length)
    byId('summary').append(element('details', {}, element('summary', {}, 'The whole verdict'), element('p', {}, report.summary)));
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
  showVerdict();
  showTables();
  byId('overview').hidden = byId('step').hidden = !chosen;
  byId('communication').hidden = report.traffic.length === 0;
  if (chosen) {
    setUpOverview(chosen, (slot, column) => {
      Object.assign(chosen, {slot, column});
      drawChosen();
    });
  }
  for (const id of ['timeline', 'evidence', 'bandwidth'])
    onHover(byId(id), event => event.target.dataset.tip);
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  prefersDark.onchange = () => setDark(prefersDark.matches);
  byId('theme').onclick = () => setDark(!root.classList.contains('dark'));
  addEventListener('resize', draw);
  setDark(prefersDark.matches);
  performance.mark('drawn');
}

main();
