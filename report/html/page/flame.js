// A finding's differential flame graph. A box is as wide as its time on the late side, and the part
// of it that the usual side does not spend is marked.

const FLAME_ROW = 19, FLAME_LETTER = 6.7;

// The whole, then each box after its caller, with its `callees`, the greatest excess first.
function flameTree({boxes, own_ns, usual_ns}) {
  const nodes = [{name: 'all', file: '', own_ns, usual_ns}, ...boxes].map(box => ({...box, callees: []}));
  for (const node of nodes.slice(1)) nodes[node.caller].callees.push(node);
  for (const node of nodes) node.callees.sort((a, b) => (b.own_ns - b.usual_ns) - (a.own_ns - a.usual_ns));
  return nodes;
}

function flameBox(flame, node, x, width, row) {
  const isCompared = flame.usual_side !== null, y = row * FLAME_ROW, height = FLAME_ROW - 1;
  const excess = isCompared ? Math.max(1 - node.usual_ns / node.own_ns, 0) : Number(node.is_named ?? 0);
  const room = Math.floor((width - 6) / FLAME_LETTER), label = `${node.name}, ${duration(node.own_ns)}`;
  const text = label.length <= room ? label : node.name.length <= room ? node.name : room > 3 ? `${node.name.slice(0, room - 1)}\u2026` : '';
  const tip = [node.name, node.file, `${duration(node.own_ns)} ${flame.own_side}`,
               isCompared && `${duration(node.usual_ns)} ${flame.usual_side}`].filter(Boolean).join('\n');
  const box = (kind, share) => tipped(element('rect', {x, y, width: Math.max(share * (width - 1), 0), height, class: kind}), tip);
  return element('g', {class: `${node.is_users ? 'users' : ''} ${node.is_named ? 'named' : ''}`.trim()},
                 box('usual', 1), box('excess', excess), box('outline', 1), element('text', {x: x + 4, y: y + 13}, text));
}

// A click makes a box as wide as the picture; its callers stay above it, and lead back.
function drawFlame(holder, flame, chosen = 0) {
  const nodes = flameTree(flame), width = holder.clientWidth, svg = element('svg', {role: 'img', 'aria-label': 'flame graph'});
  let rows = 0;
  function add(node, x, span, row) {
    const box = flameBox(flame, node, x, span, row);
    box.onclick = () => drawFlame(holder, flame, nodes.indexOf(node));
    svg.append(box);
    rows = Math.max(rows, row + 1);
  }
  function addWithCallees(node, x, span, row) {
    add(node, x, span, row);
    for (const callee of node.callees) {
      const part = span * callee.own_ns / node.own_ns;
      if (part >= 2) addWithCallees(callee, x, part, row + 1);
      x += part;
    }
  }
  const callers = [];
  for (let at = chosen; at; at = nodes[at].caller) callers.unshift(nodes[nodes[at].caller]);
  callers.forEach((node, row) => add(node, 0, width, row));
  addWithCallees(nodes[chosen], 0, width, callers.length);
  svg.setAttribute('height', rows * FLAME_ROW);
  const keys = flame.usual_side === null ? [['excess', 'the line named']] : [['excess', `only ${flame.own_side}`], ['cold', `also ${flame.usual_side}`]];
  holder.replaceChildren(figure(element('div', {class: 'frames'}, svg), legend(keys),
      `Where the time goes ${flame.own_side}, from ${flame.samples ? plural(flame.samples, 'stack sample') : 'the Python calls in the trace'}. ` +
      'Each box is called by the one above it, and your own code is in bold. Click a box to widen it.'));
}
