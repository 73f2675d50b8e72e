/* A job's traffic matrix as a heat map. */
/* global put, note, section, choose, table, meter, highest, lowest, sum, paintedChart, hostAxis,
   rampColour, rampLegend, formatBytes */
/* exported showTraffic */
'use strict';

/* Past this ratio of the largest cell to the smallest, colours follow the logarithm. */
const LINEAR_RANGE_MAX = 50;
const EMPTY_COLOUR = '#f3f5f8';

function drawMatrix(parent, {hosts, block}, kinds) {
    const side = Math.ceil(hosts / block);
    const matrix = new Float64Array(side * side);

    for (const [row, column, bytes] of kinds.flatMap(kind => kind.cells))
        matrix[row * side + column] += bytes;

    const most = highest(matrix);
    const least = lowest(matrix.filter(Boolean));
    const isLogarithmic = most / least > LINEAR_RANGE_MAX;
    const shade = bytes =>
        (isLogarithmic ? Math.log(bytes / least) / Math.log(most / least) : bytes / most);
    const edge = (scale, index) => Math.round(scale.getPixelForValue(index * block - 0.5));
    const indexAt = value => Math.floor((value + 0.5) / block);
    const name = index => `h${index * block}` +
        (block > 1 ? `–h${Math.min((index + 1) * block, hosts) - 1}` : '');

    paintedChart(parent, 'Bytes from each host to each other', 460, {
        scales: {x: hostAxis('Receiver', hosts), y: hostAxis('Sender', hosts, {reverse: true})},
        hint: 'Point at a cell for its bytes.',
        paint(context, x, y) {
            const gap = side <= 32 ? 1 : 0;

            context.fillStyle = EMPTY_COLOUR;
            if (!gap)
                context.fillRect(x.left, y.top, x.width, y.height);
            matrix.forEach((bytes, i) => {
                if (!bytes && !gap)
                    return;

                const [row, column] = [Math.floor(i / side), i % side];
                const [left, top] = [edge(x, column), edge(y, row)];

                context.fillStyle = bytes ? rampColour(shade(bytes)) : EMPTY_COLOUR;
                context.fillRect(left, top, edge(x, column + 1) - left - gap,
                    edge(y, row + 1) - top - gap);
            });
        },
        describe(x, y) {
            const [row, column] = [indexAt(y), indexAt(x)];

            return Math.min(row, column) >= 0 && Math.max(row, column) < side &&
                `${name(row)} → ${name(column)}: ${formatBytes(matrix[row * side + column])}`;
        },
    });
    rampLegend(parent, formatBytes(isLogarithmic ? least : 0),
        formatBytes(most) + (isLogarithmic ? ' (logarithmic)' : ''));
}

function showTraffic(title, traffic, origin) {
    const {kinds, block} = traffic;
    const part = section('traffic', title, origin);
    const totalOf = kind => sum(kind.cells.map(([, , bytes]) => bytes));
    const total = sum(kinds.map(totalOf));

    if (!kinds.length) {
        note(part, 'Nothing passes between hosts.');
        return;
    }
    note(part, `${formatBytes(total)} pass between hosts in an iteration. `,
        traffic.has_rings && 'An all-reduce has no fixed ends: it is drawn as one ring, in the ' +
            'order of its hosts. ',
        block > 1 && `A cell sums a block of ${block} × ${block} hosts.`);

    const pair = put(part, 'div', {className: 'pair'});

    choose(put(pair, 'div'), 'Kind', kinds.length > 1 ? [kinds, ...kinds.map(one => [one])] : [kinds],
        chosen => (chosen.length > 1 ? 'all' : chosen[0].name),
        (frame, chosen) => drawMatrix(frame, traffic, chosen));
    table(pair, [
        ['Kind', kind => kind.name],
        ['Per iteration', totalOf, bytes => meter(bytes / total, formatBytes(bytes))],
    ], [...kinds].sort((a, b) => totalOf(b) - totalOf(a)));
}
