/* Draws the page of `make papers`, from the parts of every other page. */
/* global make, put, fold, note, answer, section, table, chart, axis, colourOf, formatNumber,
   listWords, plural, lowest, highest */
'use strict';

const POINT_STYLES = ['circle', 'rect', 'triangle', 'rectRot', 'crossRot', 'star'];
const NEAT_VALUES = [-2, -1, 0, 1, 2, 3, 4, 5].flatMap(power => [1, 2, 5].map(n => n * 10 ** power));
const ORIGIN = ['modelled'];

const withCode = text => text.split('`').map((part, i) => (i % 2 ? make('code', {}, part) : part));

/* It ends at the neat values just beyond @p values. */
function logarithmicAxis(title, values) {
    const min = highest(NEAT_VALUES.filter(value => value <= lowest(values)));
    const max = lowest(NEAT_VALUES.filter(value => value >= highest(values)));
    const afterBuildTicks = scale => {
        scale.ticks = NEAT_VALUES.filter(value => value >= min && value <= max).map(value => ({value}));
    };

    return axis(title, formatNumber, {type: 'logarithmic', min, max, afterBuildTicks});
}

function showPlot(parent, plot) {
    const points = Object.values(plot.series).flat();
    const hasBars = typeof points[0][0] === 'string';
    const scale = (name, index, title) => (plot.logarithmic.includes(name)
        ? logarithmicAxis(title, points.map(point => point[index]))
        : axis(title, formatNumber, {beginAtZero: name === 'y'}));
    /* Lines often coincide, so each is thinner, with smaller points, than the one under it. */
    const datasets = Object.entries(plot.series).map(([label, data], index, all) => ({
        label,
        data: data.map(([x, y]) => ({x, y})),
        backgroundColor: colourOf(index),
        borderColor: colourOf(index),
        borderWidth: hasBars ? 0 : 1 + 2.5 * (1 - index / (all.length - 1)),
        order: -index,
        pointStyle: POINT_STYLES[index % POINT_STYLES.length],
        pointRadius: 3 + 1.2 * (all.length - 1 - index),
        ...(hasBars && {order: 0}),
    }));

    chart(parent, plot.title, 330, {
        type: hasBars ? 'bar' : 'line',
        data: {datasets},
        options: {
            interaction: {mode: 'nearest', intersect: false},
            scales: {
                x: hasBars ? {ticks: {autoSkip: false}} : scale('x', 0, plot.x_title),
                y: scale('y', 1, plot.y_title),
            },
            plugins: {
                title: {display: true, text: plot.title},
                legend: {reverse: !hasBars, labels: {padding: 8}},
            },
        },
    });
}

function showExperiment({name, paper, citation, title, setting, plots, claims, commands}) {
    const part = section(name, `${paper}: ${title[0].toLowerCase()}${title.slice(1)}`, ORIGIN);

    note(part, withCode(`${citation} ${setting}`));
    table(part, ['Claim', 'The paper', 'Weft', 'Verdict'].map(
        (heading, i) => [heading, claim => claim.cells[i].replace(/`/g, '')]),
    claims, claim => claim.agrees);

    const grid = put(part, 'div', {className: 'pair'});

    grid.style.gridTemplateColumns = 'repeat(auto-fit, minmax(min(320px, 100%), 1fr))';
    plots.forEach(plot => showPlot(grid, plot));
    put(part, 'pre', {}, commands.join('\n')).style.whiteSpace = 'pre-wrap';
}

{
    const report = JSON.parse(document.getElementById('report').textContent);
    const claims = report.experiments.flatMap(experiment => experiment.claims);
    const count = agrees => claims.filter(claim => claim.agrees === agrees).length;

    answer({
        subject: listWords(new Set(report.experiments.map(experiment => experiment.paper))),
        headline: `Of ${plural(claims.length, 'claim')}, Weft agrees with ${count(true)} and differs ` +
            `from ${count(false)}` + (count(null) ? `; ${count(null)} cannot be compared` : ''),
        detail: report.method,
        origin: ORIGIN,
    });
    report.experiments.forEach(showExperiment);

    const footer = put(document.body, 'footer', {},
        make('p', {}, `Made by ${report.version}, with `, make('code', {}, 'make papers'), '.'));

    put(fold(footer, `All ${plural(report.commands.length, 'command')}`), 'pre', {},
        report.commands.join('\n'));
    put(fold(footer, `Charts by Chart.js ${Chart.version}: its licence`), 'pre', {}, report.licence);
}
