// The whole stacks of a job that is stuck, or the traceback of one that crashed.

const stuck = report.hang ?? report.waiting;
// What the page opens with instead of the findings, if anything.
const trouble = report.crash ? 'crash' : report.hang ? 'hang' :
    stuck && (stuck.still_running || stuck.status === 'not_yet') ? 'waiting' : null;
const MOST_STACKS = 50;

function rankList(list) {
  const runs = [];
  for (const rank of list) {
    if (runs.length && runs.at(-1)[1] === rank - 1) runs.at(-1)[1] = rank;
    else runs.push([rank, rank]);
  }
  return `Rank${list.length > 1 ? 's' : ''} ${runs.map(([first, last]) => first === last ? first : `${first}-${last}`).join(', ')}`;
}

function stackBox(title, {frames, where}, isOpen) {
  const text = ({file, line, function: name}) => `${name ?? '?'}  ${file ?? ''}${line ? `:${line}` : ''}\n`;
  const own = where ? frames.findIndex(frame => text(frame) === text(where)) : -1;
  return element('details', isOpen ? {open: ''} : {}, element('summary', {}, title),
      element('pre', {}, ...frames.map((frame, i) => i === own ? element('b', {}, text(frame)) : text(frame))));
}

function showStacks() {
  const processOf = ({host, pid}) => [host, pid && `pid ${pid}`].filter(part => part).join(', ');
  const groups = report.crash ? [{...report.crash, ranks: [report.crash.rank], other_threads: []}] : stuck?.stacks ?? [];
  const boxes = groups.filter(group => group.frames.length).slice(0, MOST_STACKS).flatMap((group, i) => [
    stackBox(`${rankList(group.ranks)} (${group.ranks.length > 1 ? `rank ${group.rank}: ` : ''}${processOf(group)})`, group, i < 3),
    ...group.other_threads.map(other => stackBox(`${other.worker ? 'Worker' : 'Thread'} ${other.thread} of rank ${group.rank}`, other, false)),
  ]);
  const more = groups.length > MOST_STACKS ? ` The JSON report has ${groups.length - MOST_STACKS} more.` : '';
  if (boxes.length) {
    byId('findings').before(element('section', {id: 'stacks'}, element('h2', {}, 'Stacks'),
        element('p', {class: 'note'}, `Innermost first, with the nearest line of your own code in bold.${more}`), ...boxes));
  }
}
