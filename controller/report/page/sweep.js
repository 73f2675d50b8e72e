/* The charts of a sweep, for `weft bench` and `weft plan`. */
/* global answer, section, note, choose, table, timeColumn, chart, axis, colourOf, lowest, highest,
   formatSeconds, formatRate, formatCount, formatCost, plural, listWords */
/* exported isSwept, sweepAnswer, showSweep */
'use strict';

const formatNanoseconds = time => formatSeconds(time / 1e9);
const SWEEP_AXES = [
    {key: 'swept_rate_bps', title: 'Port rate',
        format: rate => (rate === null ? 'unlimited' : formatRate(rate))},
    {key: 'swept_hosts', title: 'Hosts', format: formatCount},
    {key: 'swept_switch_time_ns', title: 'Switch time', format: formatNanoseconds},
    {key: 'swept_time_slot_ns', title: 'Time slot', format: formatNanoseconds},
    {key: 'swept_latency_ns', title: 'Latency', format: formatNanoseconds},
    {key: 'swept_degree', title: 'Degree', format: formatCount},
];
const LINE_MARKS = ['circle', 'rect', 'triangle', 'rectRot', 'star'];
/* Values that lie further apart get a logarithmic axis. */
const LINEAR_SPAN_MAX = 8;

/* A point has its `series`, `time_us`, `cost_usd`, `swept` fields, and any `variant`. */
const isSwept = points => points.some(point => point.swept);
const distinct = values => [...new Set(values)];

function groupBy(items, keyOf) {
    const groups = new Map();

    for (const item of items)
        groups.set(keyOf(item), [...groups.get(keyOf(item)) || [], item]);
    return [...groups.values()];
}

const fastestOfEach = (points, keyOf) => groupBy(points, keyOf)
    .map(group => group.reduce((best, point) => (point.time_us < best.time_us ? point : best)));
const settingOf = point => `${point.swept} ${point.variant}`;

/* Counts the settings at which each fabric is the fastest, to within @p tolerance. */
function sweepAnswer(points, tolerance, parts) {
    const settings = groupBy(points, settingOf);
    const names = distinct(points.map(point => point.series));
    const wins = names.map(name => settings.filter(group => group.some(point => point.series === name &&
        point.time_us <= (1 + tolerance) * lowest(group.map(other => other.time_us)))).length);
    const leaders = names.filter((_, i) => wins[i] === highest(wins));
    const times = points.map(point => point.time_us / 1e6);
    const range = `${formatSeconds(lowest(times))} to ${formatSeconds(highest(times))}`;
    const alone = names.length ? `${names[0]} takes ${range}` : 'No result is sound';
    const others = names.map((name, i) => !leaders.includes(name) && wins[i] && `${name} at ${wins[i]}`)
        .filter(Boolean);

    if (names.length < 2)
        return answer({...parts, headline: alone});
    return answer({
        ...parts,
        headline: `${listWords(leaders)} ${leaders.length > 1 ? 'are' : 'is'} fastest at ` +
            `${highest(wins)} of ${plural(settings.length, 'setting')}`,
        detail: `${others.length ? `Also fastest: ${listWords(others)}. ` : ''}` +
            `Times within ${100 * tolerance}% count as level. They run from ${range}.`,
    });
}

function spanAxis(title, values, format, ticks) {
    const isWide = lowest(values) > 0 && highest(values) / lowest(values) > LINEAR_SPAN_MAX;
    const afterBuildTicks = scale => {
        if (ticks)
            scale.ticks = ticks.map(value => ({value}));
        else if (isWide)
            scale.ticks = scale.ticks
                .filter(({value}) => /^[125]e/.test(Number(value.toPrecision(3)).toExponential()));
    };

    return axis(title, format, {type: isWide ? 'logarithmic' : 'linear', afterBuildTicks,
        ...ticks ? {bounds: 'data'} : {beginAtZero: !isWide}});
}

function drawAgainst(parent, points, names, {title, key, format}, isSweptValue) {
    const shown = points.filter(point => point[key] !== null);
    const values = distinct(shown.map(point => point[key])).sort((a, b) => a - b);
    const datasets = names.map((name, i) => {
        const own = shown.filter(point => point.series === name).sort((a, b) => a[key] - b[key]);

        return {
            label: name,
            data: own.map(point => ({x: point[key], y: point.time_us / 1e6, point})),
            borderColor: colourOf(i),
            backgroundColor: colourOf(i),
            pointBackgroundColor: own.map(point => (point.host_limited ? '#fff' : colourOf(i))),
            pointStyle: LINE_MARKS[i % LINE_MARKS.length],
            /* Later ones lie underneath, and show where lines coincide. */
            pointRadius: 3 + 1.5 * (i % LINE_MARKS.length),
            borderWidth: 2,
            clip: 10,
        };
    });

    chart(parent, `Time against ${title.toLowerCase()}`, 400, {
        type: 'line',
        data: {datasets},
        options: {
            interaction: {mode: 'nearest', intersect: false},
            scales: {
                x: spanAxis(title, values, format, isSweptValue && values),
                y: spanAxis('Time', shown.map(point => point.time_us / 1e6), formatSeconds),
            },
            plugins: {
                legend: {labels: {usePointStyle: true}},
                tooltip: {callbacks: {
                    title: ([item]) => item.raw.point.swept,
                    label: ({raw: {point, y}}) =>
                        `${point.series}: ${formatSeconds(y)}, ${formatCost(point.cost_usd)}`,
                }},
            },
        },
    });
    if (shown.length < points.length)
        note(parent, `Left out, with an unlimited rate: ${plural(points.length - shown.length, 'result')}.`);
}

/* Each way to draw one list along the x-axis, with the other lists held at one value. */
function sweepViews(points, axes) {
    return axes.flatMap(along => {
        const heldOf = point => [
            ...axes.filter(held => held !== along)
                .map(held => `${held.title.toLowerCase()} ${held.format(point[held.key])}`),
            point.variant,
        ].filter(Boolean).join(', ');

        return groupBy(points, heldOf).map(group => ({
            along,
            points: group,
            name: [along.title, heldOf(group[0])].filter(Boolean).join(', at '),
        }));
    });
}

/* Of several points of one fabric at one setting, the fastest is drawn. */
function showSweep(allPoints, origin, hasTable) {
    const points = fastestOfEach(allPoints, point => `${point.series} ${settingOf(point)}`);
    const names = distinct(points.map(point => point.series));
    const countOf = ({key}) => distinct(points.map(point => point[key])).length;
    const axes = SWEEP_AXES.filter(({key}) => key in points[0]).sort((a, b) => countOf(b) - countOf(a));
    const views = sweepViews(points, axes);
    const byValue = section('sweep', axes.length > 1 ? 'Time against each swept value' :
        `Time against ${axes[0].title.toLowerCase()}`, origin);
    const byCost = section('cost', 'Time against cost', [...origin, 'cost modelled']);

    choose(byValue, 'Along', views, view => view.name,
        (frame, view) => drawAgainst(frame, view.points, names, view.along, true));
    if (points.length < allPoints.length)
        note(byValue, 'Each fabric has the fastest of the algorithms tried.');
    choose(byCost, 'Along', views, view => view.name, (frame, view) =>
        drawAgainst(frame, view.points, names, {title: 'Cost', key: 'cost_usd', format: formatCost}));
    note(byCost, 'The cost is that of the network between hosts. Lower and further left is better.');
    if (hasTable)
        table(section('results', 'Every result', origin), [
            ['Fabric', point => point.series],
            ...axes.map(({title, key, format}) => [title, point => point[key], format]),
            timeColumn('Time', points, point => point.time_us, {second: 1e6}),
            ['Cost', point => point.cost_usd, formatCost],
        ], points);
}
