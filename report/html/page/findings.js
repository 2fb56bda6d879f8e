// The findings, with which the page opens. Their sentences are those of the text report.

const findings = report.findings.map((finding, i) => ({...finding, ...data.findings[i]}));

function gainOf({gain_ns, low_ns, high_ns, gain_share}) {
  const percent = 100 * gain_share;
  return element('p', {class: 'gain'}, 'Fixing it gains ',
      element('b', {}, `${duration(gain_ns)}${report.steps.judged ? ' a step' : ''} (${percent.toFixed(percent < 9.95 ? 1 : 0)}%)`), ' ',
      element('span', {title: 'This range holds the true gain about 9 times in 10.'}, `likely ${duration(low_ns)} to ${duration(high_ns)}`));
}

// The text indents evidence further than the sentence that it supports.
function whatWasSeen({body, check}) {
  return body.split('\n').filter(line => line.trim() && line.trim() !== check).map(
      line => element('p', {class: line.startsWith('   ') ? 'detail' : 'seen'}, line.trim()));
}

function showFindings() {
  byId('findings').append(...findings.map(finding => element('section', {class: 'finding', 'data-kind': finding.kind},
      element('div', {},
          element('h2', {}, finding.title), gainOf(finding), ...whatWasSeen(finding),
          element('p', {class: 'check'}, element('b', {}, 'Try: '), finding.check)),
      ...picturesOf(finding).map(() => element('div', {class: 'picture'})),
      ...finding.flame ? [element('div', {class: 'flame', style: `grid-column-end: span ${1 + picturesOf(finding).length}`})] : [])));
}

function drawFindings() {
  findings.forEach((finding, i) => {
    const boxes = byId('findings').children[i].querySelectorAll('.picture');
    picturesOf(finding).forEach((draw, at) => boxes[at].replaceChildren(draw(finding, boxes[at].clientWidth)));
    if (finding.flame) drawFlame(byId('findings').children[i].querySelector('.flame'), finding.flame);
  });
}
