// What the page's parts share. Names from traces only ever become text nodes or canvas text.
'use strict';

const byId = id => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const {report, columns} = data;
const ranks = report.ranks;  // an index into this is a slot
const slotOf = new Map(ranks.map((rank, slot) => [rank.rank, slot]));
const stragglerAt = new Map(report.stragglers.map(named => [slotOf.get(named.rank), named]));

function element(tag, attributes = {}, ...children) {
  const isSvg = ['svg', 'g', 'rect', 'line', 'text', 'path', 'circle'].includes(tag);
  const node = isSvg ? document.createElementNS('http://www.w3.org/2000/svg', tag) :
                       document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function duration(ns) {
  if (ns === null) return '-';
  const size = Math.abs(ns);
  if (size === 0) return '0';
  if (size < 1e6) return `${(ns / 1e3).toFixed(1)} \u00b5s`;
  return size < 1e9 ? `${(ns / 1e6).toFixed(1)} ms` : `${(ns / 1e9).toFixed(2)} s`;
}

function bytes(count) {
  if (count === null) return '-';
  const unit = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${+(count / 1024 ** unit).toFixed(1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][unit]}`;
}

const plural = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const greatest = (items, score) => items.reduce((best, item) => score(item) > score(best) ? item : best);

function rankName(slot) {
  const {rank, host} = ranks[slot];
  return `Rank ${rank}${host ? ` (${host})` : ''}`;
}

function stepName({first, last}) {
  return first === null ? 'the whole run' : first === last ? `step ${first}` : `steps ${first} to ${last}`;
}

function roundStride(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find(factor => factor * power >= least);
}

// Round values from 0 up to the limit, about that many.
function ticks(limit, count) {
  const stride = roundStride(limit / count);
  return limit > 0 ? Array.from({length: Math.floor(limit / stride) + 1}, (_, i) => i * stride) : [0];
}

function legend(entries) {
  return entries.map(([name, label]) =>
      element('span', {}, element('i', {style: `background: var(--${name})`}), label));
}

// Sizes the canvas for the screen's density, and returns its context.
function prepare(canvas, height) {
  const scale = window.devicePixelRatio;
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = height * scale;
  const pen = canvas.getContext('2d');
  pen.scale(scale, scale);
  pen.font = '12px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return pen;
}

// `describe` takes the mouse event, and returns the text to show or nothing.
function onHover(node, describe) {
  const tip = byId('tip');
  node.onmouseleave = () => { tip.hidden = true; };
  node.onmousemove = event => {
    tip.textContent = describe(event) || '';
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20), 0)}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  };
}

function tipped(node, text) {
  node.dataset.tip = text;
  return node;
}
