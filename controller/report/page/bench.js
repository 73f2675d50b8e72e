/* The page of `weft bench`. */
/* global answer, section, note, choose, table, originLabels, highest, lowest, chart, axis, colourOf,
   judge, rankingTable, withWirings, showCircuits, showTraffic, showStreams, showLight, isSwept,
   sweepAnswer, showSweep, formatBytes, formatNumber, formatMicroseconds,
   formatSeconds, timeAxis, formatShare, formatCount, formatCost, formatRatio, plural, listWords */
/* exported benchPage */
'use strict';

/* A live run may lay 3% of its time on the machine and still not be host_limited. */
const BENCH_TOLERANCE = {measured: 0.03, modelled: 0.01};
const POINT_STYLES = ['circle', 'rect', 'triangle', 'rectRot', 'star'];

const isSound = result => !result.error && !result.wrong;
const algoOf = ({algo, algo_used: used}) => (used && used !== algo ? `${algo}:${used}` : algo);
const boundBandwidth = result => (result.bound_share ? result.busbw_GBps / result.bound_share : null);
const remarkOn = result => result.error || (result.wrong && 'wrong data') ||
    (result.host_limited && 'host_limited') || (result.untrue && 'untrue') ||
    (result.folded && 'folded') || '';
const nameResult = result => [result.fabric.name, algoOf(result), formatBytes(result.bytes),
    remarkOn(result)].filter(Boolean).join(' · ');
const firstOfEach = (items, keyOf) =>
    items.filter((item, i) => items.findIndex(other => keyOf(other) === keyOf(item)) === i);

/* At one size, fastest first: each fabric with its best algorithm, or one fabric's algorithms. */
function rivalsAt(results, size, isOneFabric) {
    const sorted = results.filter(result => result.asked_bytes === size && isSound(result))
        .sort((a, b) => a.time_us - b.time_us);

    return firstOfEach(sorted, result => (isOneFabric ? result.algo : result.fabric))
        .map(result => ({
            ...result,
            name: isOneFabric ? `${result.fabric.name} with ${algoOf(result)}` : result.fabric.name,
        }));
}

function showBenchAnswer({results, report, origin, tolerance, points, algos}, rivals) {
    const {collective, dtype, bytes} = rivals[0] || results[0];
    const {compute} = results.find(result => result.compute) || {};
    const unsound = results.filter(result => !isSound(result)).length;
    const sizes = new Set(report.fabrics.map(fabric => plural(fabric.hosts, 'host') +
        (fabric.gpus_per_host > 1 ? ` of ${fabric.gpus_per_host} GPUs` : '')));
    const verdict = rivals.length ? judge(rivals, tolerance) : {headline: 'No result is sound'};
    const parts = {
        subject: (report.work || `${collective} of ${formatBytes(bytes)} (${dtype})`) +
            (sizes.size === 1 ? ` on ${[...sizes][0]}` : ''),
        origin,
        warnings: [
            unsound && `Results that failed or gave wrong data: ${unsound} of ${results.length}. ` +
                'They are left out of the ranking and the charts, and listed at the end.',
            results.some(result => result.untrue) && 'The program never called libweft, so its ' +
                'compute was not stretched, and the times marked untrue are too short.',
            results.some(result => result.host_limited) && 'The machine or the transport set the ' +
                'pace of the results marked host_limited, so they say little about the fabric.',
            sizes.size > 1 && 'These fabrics differ in their number of hosts or GPUs.',
            report.left_out.length && `${plural(report.left_out.length, 'fabric')} could not be ` +
                `made, such as ${report.left_out[0]}.`,
        ],
    };
    const top = isSwept(results) ? sweepAnswer(points, tolerance, parts) : answer({...parts, ...verdict});

    if (!rivals.length || isSwept(results))
        return;
    rankingTable(top, rivals, verdict.level, rivals[0], 'Time', [
        ['Algorithm', algoOf],
        compute && [`Compute (${compute})`, rival => rival.compute_us, formatMicroseconds],
        compute && ['Exposed', rival => rival.exposed_us, formatMicroseconds],
        !compute && ['Bus GB/s', rival => rival.busbw_GBps, formatNumber],
        ['Of bound', rival => rival.bound_share, formatShare],
        rivals.some(remarkOn) && ['Remark', remarkOn],
    ]);
    note(top, report.fabrics.length > 1 && algos.length > 1 &&
        'Each fabric has the fastest of the algorithms tried. ',
        report.shrink !== 1 && 'Bytes and times are those of the shrunken job. ',
        rivals.some(rival => rival.folded) &&
            'In a folded result, the model let one rank stand for all that are alike. ',
        compute && 'Exposed communication is the time less that on an infinitely fast network. ',
        `The bound is a time that no schedule can beat on that fabric. Prices: ${report.prices}.`);
}

function drawBandwidthBars(parent, {results, colourFor}) {
    const sound = results.filter(isSound);
    const bars = {barPercentage: 0.75, categoryPercentage: 1, grouped: false};

    chart(parent, 'Bus bandwidth of each fabric and algorithm', 100 + 28 * sound.length, {
        type: 'bar',
        data: {
            labels: sound.map(result => [result.fabric.name, algoOf(result), remarkOn(result)]
                .filter(Boolean).join(' · ')),
            datasets: [
                {...bars, label: 'Reached', data: sound.map(result => result.busbw_GBps),
                    backgroundColor: sound.map(colourFor)},
                {...bars, label: 'Bound (modelled)', data: sound.map(boundBandwidth),
                    backgroundColor: '#e3e7ed'},
            ],
        },
        options: {
            indexAxis: 'y',
            interaction: {mode: 'index', axis: 'y', intersect: false},
            scales: {x: axis('Bus bandwidth, GB/s'), y: {grid: {display: false}}},
        },
    });
}

function sweepLines({results, report, colourFor, algos}, measure) {
    const pointsOf = (list, read) => list.filter(result => result.bytes > 0)
        .map(result => ({x: result.bytes, y: read(result), result})).sort((a, b) => a.x - b.x);

    return report.fabrics.flatMap(fabric => {
        const own = results.filter(result => result.fabric === fabric && isSound(result));
        const lines = algos.map(algo => own.filter(result => result.algo === algo))
            .filter(list => list.length).map(list => {
                const data = pointsOf(list, measure.readFrom);

                return {
                    label: `${fabric.name} · ${list[0].algo}`,
                    data,
                    borderColor: colourFor(list[0]),
                    backgroundColor: colourFor(list[0]),
                    pointBackgroundColor: data.map(({result}) =>
                        (result.host_limited ? '#fff' : colourFor(result))),
                    pointStyle: POINT_STYLES[algos.indexOf(list[0].algo) % POINT_STYLES.length],
                    pointRadius: 4,
                    clip: 6,
                    borderWidth: 2,
                };
            });

        return own.length ? [...lines, {
            label: `${fabric.name} · bound (modelled)`,
            data: pointsOf(firstOfEach(own, result => result.bytes), measure.boundOf),
            borderColor: report.fabrics.length > 1 ? colourFor(own[0]) : '#667085',
            borderDash: [6, 5],
            borderWidth: 1.5,
            pointStyle: 'line',
            pointRadius: 0,
        }] : [];
    });
}

function drawSweep(parent, bench) {
    const measures = [
        {name: 'Bus bandwidth, GB/s', readFrom: result => result.busbw_GBps, boundOf: boundBandwidth,
            format: formatNumber, axis: axis('Bus bandwidth, GB/s', null, {beginAtZero: true})},
        {name: 'Time', readFrom: result => result.time_us / 1e6,
            boundOf: result => result.bound_us / 1e6 || null, format: formatSeconds,
            axis: timeAxis('Time', 0, true)},
    ];
    const smallest = lowest(bench.results.map(result => result.bytes).filter(Boolean));
    const sizes = bench.sizes.filter(size => size >= smallest);
    const afterBuildTicks = scale => {
        scale.ticks = sizes.map(value => ({value}));
    };

    choose(parent, 'Show', measures, measure => measure.name, (frame, measure) =>
        chart(frame, `${measure.name} by size`, 440, {
            type: 'line',
            data: {datasets: sweepLines(bench, measure)},
            options: {
                interaction: {mode: 'nearest', intersect: false},
                scales: {
                    x: axis('Size', formatBytes,
                        {type: 'logarithmic', max: highest(sizes), bounds: 'data', afterBuildTicks}),
                    y: measure.axis,
                },
                plugins: {
                    legend: {labels: {usePointStyle: true}},
                    tooltip: {callbacks: {
                        title: ([item]) => formatBytes(item.raw.x),
                        label: ({dataset, raw}) =>
                            `${dataset.label}: ${measure.format(raw.y)} ${remarkOn(raw.result)}`,
                    }},
                },
            },
        }));
    note(parent, 'Dashed lines are the bounds. A click in the legend hides a line.',
        bench.results.some(result => result.host_limited) && ' Hollow points are host_limited.');
}

function showWinners({origin, tolerance}, rivalsBySize) {
    const levelOf = rivals => judge(rivals, tolerance).level;
    const nextOf = rivals => rivals[levelOf(rivals).length];
    const nameOf = rival =>
        (rival.name === rival.fabric.name ? `${rival.name} (${algoOf(rival)})` : rival.name) +
        (rival.host_limited ? ', host_limited' : '');

    table(section('winners', 'The fastest at each size', origin), [
        ['Size', ([first]) => first.bytes, formatBytes],
        ['Time', ([first]) => first.time_us, formatMicroseconds],
        [`Fastest, to within ${100 * tolerance}%`, rivals => listWords(levelOf(rivals).map(nameOf))],
        ['Next', rivals => nextOf(rivals) && nameOf(nextOf(rivals))],
        ['Relative', rivals => nextOf(rivals) && nextOf(rivals).time_us / rivals[0].time_us,
            formatRatio],
    ], rivalsBySize);
}

function showLoads({results, origin}, best) {
    const part = section('circuits', 'Load on each circuit', origin);
    const loaded = results.filter(result => result.loads && isSound(result));

    if (loaded.length)
        choose(part, 'Result', loaded, nameResult,
            (frame, result) => showCircuits(frame, result.fabric, result.loads),
            loaded.find(result => result.loads === best.loads));
    else
        note(part, 'With this many circuits, the page holds no loads for these results.');
}

function showResults({results, report, origin}) {
    const part = section('results', 'Every result', origin);
    const {measured, warmup, iters, transport} = results[0];
    /* In a sweep, most would only repeat the last. */
    const repatches = report.repatches.filter(
        repatch => repatch.dark_us || (repatch.circuits_moved && !repatch.swept));

    if (measured)
        note(part, `Each is the mean of ${plural(iters, 'iteration')} over the ${transport} `,
            `transport, after ${warmup} to warm up.`);
    table(part, [
        ['Fabric', result => result.fabric.name],
        ['Algorithm', algoOf],
        ['Size', result => result.bytes, formatBytes],
        ['Time', result => result.time_us, formatMicroseconds],
        measured && ['Fastest', result => result.fastest_us, formatMicroseconds],
        measured && ['Slowest', result => result.slowest_us, formatMicroseconds],
        ['Bound (modelled)', result => result.bound_us, formatMicroseconds],
        ['Bus GB/s', result => result.busbw_GBps, formatNumber],
        ['Cost (modelled)', result => result.cost_usd, formatCost],
        measured && ['Dilation', result => result.dilation, formatNumber],
        results.some(result => Number.isFinite(result.wrong)) &&
            ['Wrong elements', result => result.wrong, formatCount],
        results.some(remarkOn) && ['Remark', remarkOn],
    ], results);
    if (repatches.length)
        table(part, [
            ['Re-patched to', repatch => [repatch.fabric, repatch.swept].join(' ').trim()],
            ['Circuits moved', repatch => repatch.circuits_moved, formatCount],
            [`Dark for (${report.fabrics.some(fabric => fabric.has_real_panel) ? 'measured' : 'modelled'})`,
                repatch => repatch.dark_us, formatMicroseconds],
            repatches.some(repatch => repatch.panel_shrink !== 1) &&
                ['The panel’s times divided by', repatch => repatch.panel_shrink, formatNumber],
        ], repatches);
}

function benchPage(report) {
    report.fabrics = withWirings(report.fabrics);

    const results = report.results.map(
        result => ({...result, fabric: report.fabrics[result.fabric_index]}));
    const algos = [...new Set(results.map(result => result.algo))];
    const isOneFabric = report.fabrics.length === 1;
    const {compute} = results.find(result => result.compute) || {};
    const hasSizes = results.some(result => result.asked_bytes !== results[0].asked_bytes);
    const bench = {
        points: results.filter(isSound).sort((a, b) => b.asked_bytes - a.asked_bytes)
            .map(result => ({...result, variant: hasSizes ? formatBytes(result.asked_bytes) : ''})),
        report,
        results,
        algos,
        sizes: [...new Set(results.map(result => result.asked_bytes))].sort((a, b) => a - b),
        origin: [...originLabels(results, report.shrink), compute && `compute ${compute}`],
        tolerance: BENCH_TOLERANCE[results[0].measured ? 'measured' : 'modelled'],
        colourFor: result => colourOf(isOneFabric ? algos.indexOf(result.algo) : result.fabric_index),
    };
    const rivalsBySize = bench.sizes.map(size => rivalsAt(results, size, isOneFabric))
        .filter(rivals => rivals.length).reverse();
    const [rivals = []] = rivalsBySize;
    const isSweep = bench.sizes.length > 1 && results.some(result => result.bytes);

    showBenchAnswer(bench, rivals);
    if (isSwept(bench.points))
        showSweep(bench.points, bench.origin);
    showStreams(results.filter(isSound), bench.origin, nameResult);
    showLight(results.filter(isSound), bench.origin, nameResult);
    if (rivals.length) {
        /* Bytes over a time that is mostly compute say nothing of the fabric. */
        if (!compute && !isSwept(results))
            (isSweep ? drawSweep : drawBandwidthBars)(
                section('bandwidth', `Bus bandwidth${isSweep ? ' by size' : ''}`, bench.origin), bench);
        if (isSweep && !isSwept(results) && rivalsBySize.some(list => list.length > 1))
            showWinners(bench, rivalsBySize);
        showLoads(bench, rivals[0]);
    }
    if (report.traffic)
        showTraffic('Traffic', report.traffic,
            ['input, from --traffic',
                report.shrink !== 1 && `shrink ${formatNumber(report.shrink)}`]);
    showResults(bench);
    return results[0].engine;
}
