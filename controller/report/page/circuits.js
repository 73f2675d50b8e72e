/* Fabrics: which of them is fastest, and the load on each one's circuits. */
/* global make, put, note, fold, table, meter, timeColumn, highest, lowest, sum, rampColour,
   rampLegend, chart, axis, GREY, formatBytes, formatShare, formatCost, formatRatio, formatMicroseconds,
   formatPorts, formatCount, listWords, plural */
/* exported judge, rankingTable, withWirings, showCircuits */
'use strict';

const NAMES_IN_HEADLINE = 3;
const ZOOM_MAX = 64;
/* With more circuits than this, a picture shows the pattern but not how many are busy. */
const LEGIBLE_CIRCUITS_MAX = 512;
const LOAD_BINS = 20;

/*
 * Rivals have a name, a time_us and a fabric, and come fastest first. Those within @p tolerance of
 * the first count as level with it.
 */
function judge(rivals, tolerance) {
    const [first] = rivals;
    const level = rivals.filter(rival => rival.time_us <= first.time_us * (1 + tolerance));
    const next = rivals[level.length];
    const time = formatMicroseconds(first.time_us);
    const lead = next && `${next.name} takes ${formatRatio(next.time_us / first.time_us)} as long.`;

    if (level.length === 1)
        return {level, headline: `${first.name}${next ? ' is fastest' : ''}: ${time}`, detail: lead};

    const costs = level.map(rival => rival.fabric.cost_usd);
    const cheapest = level.filter(rival => rival.fabric.cost_usd === lowest(costs));
    const names = level.length <= NAMES_IN_HEADLINE ? listWords(level.map(rival => rival.name))
        : `${level.length} of ${rivals.length}`;
    const bargain = !costs.includes(null) && cheapest.length < level.length &&
        `The cheapest of them: ${listWords(cheapest.map(rival => rival.name))}, ` +
        `at a modelled ${formatCost(lowest(costs))}.`;

    return {
        level,
        headline: `${names} are level at ${time}`,
        detail: [`They are within ${100 * tolerance}% of each other.`, bargain, lead]
            .filter(Boolean).join(' '),
    };
}

/* Ratios are to @p base, which is the terminal's if that has any. */
function rankingTable(parent, rivals, level, base, timeTitle, moreColumns) {
    const compares = rivals.length > 1;

    table(parent, [
        ['Fabric', rival => rival.fabric.name],
        ['Ports', ({fabric}) => formatPorts(fabric.degree, fabric.rate_bps)],
        timeColumn(timeTitle, rivals, rival => rival.time_us, {second: 1e6, hasMeter: compares}),
        compares && ['Relative', rival => rival.time_us / base.time_us, formatRatio],
        ['Cost (modelled)', rival => rival.fabric.cost_usd, formatCost],
        ...moreColumns,
    ], rivals, rival => compares && level.includes(rival));
    if (compares)
        note(parent, `Times are relative to ${base.name}.`);
}

/* A fabric that is wired as an earlier one is has that one's circuits and picture. */
const withWirings = fabrics => fabrics.map(fabric => {
    const {circuits, svg, why_undrawn: why} = fabrics[fabric.wired_as] || fabric;

    return {...fabric, circuits, svg, why_undrawn: why};
});

function describeCircuit({from, to, bytes, utilisation}) {
    const busy = utilisation === null ? '' : `, busy ${formatShare(utilisation)}`;

    return `${from} → ${to}: ${bytes === null ? 'not known' : formatBytes(bytes)}${busy}`;
}

function paintLink(link, circuits, weigh, full) {
    const own = link.id.slice(1).split('-').map(index => circuits[index]);
    const share = highest(own.map(weigh)) / full;
    const isUsed = own.some(circuit => circuit.bytes);
    const colour = isUsed ? rampColour(share || 0) : GREY;

    link.removeAttribute('id');
    link.querySelector('title').textContent = own.map(describeCircuit).join('\n');
    link.classList.toggle('idle', !isUsed);
    link.style.color = colour;
    link.style.setProperty('--load', share || 0);
    return share || 0;
}

function zoomButtons(parent, frame, picture) {
    let zoom = 1;
    const zoomBy = factor => {
        const next = Math.min(Math.max(zoom * factor, 1), ZOOM_MAX);
        const left = (frame.scrollLeft + frame.clientWidth / 2) * next / zoom;
        const top = (frame.scrollTop + frame.clientHeight / 2) * next / zoom;

        zoom = next;
        picture.style.width = picture.style.height = `${100 * zoom}%`;
        frame.scrollTo(left - frame.clientWidth / 2, top - frame.clientHeight / 2);
    };

    put(parent, 'p', {className: 'zoom'},
        make('button', {onclick: () => zoomBy(2), ariaLabel: 'Zoom in'}, '+'),
        make('button', {onclick: () => zoomBy(1 / 2), ariaLabel: 'Zoom out'}, '−'));
}

/* The picture is Graphviz's, and holds no text of a user's. */
function drawFabric(parent, fabric, circuits, {weigh, format, full}) {
    const picture = new DOMParser().parseFromString(fabric.svg, 'image/svg+xml').documentElement;
    const links = [...picture.querySelectorAll('.edge')]
        .map(link => ({link, share: paintLink(link, circuits, weigh, full)}));
    const firstNode = picture.querySelector('.node');

    /* The busiest lie on top, under the hosts. */
    links.sort((a, b) => a.share - b.share).forEach(({link}) => firstNode.before(link));
    picture.querySelector('title').remove();
    picture.style.setProperty('--line', `${Math.min(Math.max(40 / links.length ** 0.8, 0.5), 2)}px`);
    zoomButtons(parent, put(parent, 'div', {className: 'fabric'}, picture), picture);
    rampLegend(parent, format(0), format(full));
    note(parent, 'A link has the colour of its busier direction.',
        fabric.gpus_per_host > 1 && ' Circuits inside a host are in the table alone.',
        picture.querySelector('.idle') && ' Dashed links carry nothing that was counted.');
}

function drawLoadBins(parent, weights, {format, full}, height) {
    const counts = new Array(LOAD_BINS).fill(0);
    const edge = bin => bin * full / LOAD_BINS;

    for (const weight of weights)
        counts[Math.min(Math.floor(LOAD_BINS * weight / full) || 0, LOAD_BINS - 1)]++;
    chart(parent, 'How many circuits have each load', height, {
        type: 'bar',
        data: {datasets: [{
            label: 'Circuits',
            data: counts.map((count, bin) => ({x: edge(bin + 0.5), y: count || null})),
            backgroundColor: counts.map((_, bin) => rampColour((bin + 0.5) / LOAD_BINS)),
            categoryPercentage: 1,
            minBarLength: 2,
        }]},
        options: {
            scales: {
                x: axis('Load', format, {min: 0, max: full, offset: false, grid: {offset: false},
                    ticks: {stepSize: full / 4}}),
                y: axis('Circuits', formatCount, {ticks: {precision: 0}}),
            },
            plugins: {
                legend: {display: false},
                tooltip: {callbacks: {title: ([{dataIndex: bin}]) =>
                    `From ${format(edge(bin))} to ${format(edge(bin + 1))}`}},
            },
        },
    });
}

/* @p loads has [bytes, utilisation] for each of the fabric's circuits. */
function showCircuits(parent, fabric, loads) {
    if (!fabric.circuit_count || !loads) {
        note(parent,
            `This fabric has ${fabric.circuit_count ? 'too many circuits to list' : 'no circuits'}.`);
        return;
    }

    const circuits = fabric.circuits.map(([from, to], i) =>
        ({from, to, bytes: loads[i][0], utilisation: loads[i][1]}));
    const known = circuits.filter(circuit => circuit.bytes !== null);
    const hasRates = known.every(circuit => circuit.utilisation !== null);
    const weigh = circuit => (hasRates ? circuit.utilisation : circuit.bytes) || 0;
    const format = hasRates ? share => `${formatShare(share)} busy` : formatBytes;
    const most = highest(circuits.map(weigh));
    /* An unlimited rate has no full load, so only there does the scale end at the busiest. */
    const full = hasRates ? 1 : most;
    const idle = known.filter(circuit => circuit.bytes === 0).length;

    note(parent, `The fabric has ${plural(fabric.hosts, 'host')}`,
        fabric.gpus_per_host > 1 && ` of ${fabric.gpus_per_host} GPUs`,
        fabric.switches && !fabric.changes && `, ${plural(fabric.switches, 'switch', 'switches')}`,
        ` and ${plural(circuits.length, 'circuit')}`, idle && `, ${formatCount(idle)} of them idle`, '. ',
        `Highest: ${format(most)}. Mean: ${format(sum(known.map(weigh)) / known.length)}.`,
        fabric.changes && ' Its circuits change, so these are each port’s to and from s0, the ' +
            'optical switch.');

    const pair = put(parent, 'div', {className: 'pair'});
    const [left, right] = [put(pair, 'div'), put(pair, 'div')];
    const scale = {weigh, format, full};

    if (!fabric.svg)
        drawLoadBins(left, known.map(weigh), scale, 400);
    else
        drawFabric(left, fabric, circuits, scale);
    if (fabric.svg && circuits.length > LEGIBLE_CIRCUITS_MAX)
        drawLoadBins(right, known.map(weigh), scale, 170);
    if (fabric.why_undrawn)
        note(left, `There is no picture: ${fabric.why_undrawn}.`);
    table(right, [
        ['Circuit', circuit => `${circuit.from} → ${circuit.to}`],
        ['Per iteration', circuit => circuit.bytes, formatBytes],
        hasRates && ['Busy', circuit => circuit.utilisation,
            share => meter(share, formatShare(share))],
    ], [...circuits].sort((a, b) => weigh(b) - weigh(a)));
    if (fabric.file)
        put(fold(parent, 'The fabric file'), 'pre', {}, fabric.file);
}
