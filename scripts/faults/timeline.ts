import { type History, termsOf } from '../harness/history.js';

const [LEFT, TOP, LANE, BAR] = [72, 58, 30, 11];
const LEADS = '#1a7f37';
const GROUPS = [
  { label: 'killed or closed', colour: '#cf222e', kinds: /^(kill|close)/ },
  { label: 'paused or busy', colour: '#bf8700', kinds: /^(pause|block|busy)/ },
  { label: 'expired or deposed', colour: '#8250df', kinds: /^(expire|delete|ask|resign|abort)/ },
  { label: 'server cut off or stranded', colour: '#57606a', kinds: /^(cut off|strand)/ },
  { label: 'link fault', colour: '#0969da', kinds: /^/ },
];

/** An SVG with a lane for each worker and server: who led when, and the faults below that. */
export function drawTimeline({ plan, entries, faults, from, to }: History): string {
  const title = `Who led when: seed ${plan.seed}, ${faults.length} faults`;
  const seconds = (to - from) / 1000;
  const plotWidth = Math.max(820, seconds * 8);
  const lanes = [
    ...Array.from({ length: plan.workers }, (_, index) => `worker ${index}`),
    ...[1, 2, 3].map((id) => `server ${id}`),
    'operator',
  ];
  const bottom = TOP + lanes.length * LANE;
  const x = (time: number): number =>
    LEFT + ((Math.min(time, to) - from) / (to - from)) * plotWidth;
  const y = (lane: string): number => TOP + lanes.indexOf(lane) * LANE;
  const text = (left: number, top: number, content: string): string =>
    `<text x="${left.toFixed(1)}" y="${top}">${content.replace(/[<&]/g, (c) => `&#${c.charCodeAt(0)};`)}</text>`;
  const box = (
    left: number,
    top: number,
    width: number,
    height: number,
    fill: string,
    tip = '',
  ): string =>
    `<rect x="${left.toFixed(1)}" y="${top}" width="${width.toFixed(1)}" height="${height}" fill="${fill}">${tip && `<title>${tip}</title>`}</rect>`;
  const bar = (start: number, end: number, top: number, fill: string, tip: string): string =>
    box(x(start), top, Math.max(1.5, x(end) - x(start)), BAR, fill, tip);

  let legendAt = LEFT;
  const legend = [{ label: 'leads', colour: LEADS }, ...GROUPS].map(({ label, colour }) => {
    const left = legendAt;
    legendAt += 36 + label.length * 6.5;
    return box(left, 32, BAR, BAR, colour) + text(left + 16, 42, label);
  });
  const ticks = Array.from({ length: Math.floor(seconds / 10) + 1 }, (_, n) => {
    const left = x(from + n * 10_000);
    return box(left, TOP, 1, bottom - TOP, '#d0d7de') + text(left - 8, bottom + 16, `${n * 10} s`);
  });
  const terms = termsOf(entries)
    .filter(({ resource }) => resource === 'leader')
    .map((term) =>
      bar(
        term.from,
        term.to,
        y(`worker ${parseInt(term.process)}`) + 3,
        LEADS,
        `token ${term.token}`,
      ),
    );
  const marks = faults.map((fault) => {
    const colour = GROUPS.find(({ kinds }) => kinds.test(fault.kind))?.colour ?? '';
    return bar(fault.from, fault.to, y(fault.target) + 4 + BAR, colour, fault.kind);
  });
  const [width, height] = [Math.ceil(LEFT + plotWidth + 24), bottom + 28];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="12">`,
    box(0, 0, width, height, '#fff'),
    text(LEFT, 20, title),
    ...legend,
    ...ticks,
    ...lanes.map(
      (lane) => box(LEFT, y(lane), plotWidth, 1, '#d0d7de') + text(8, y(lane) + 19, lane),
    ),
    ...terms,
    ...marks,
    '</svg>\n',
  ].join('\n');
}
