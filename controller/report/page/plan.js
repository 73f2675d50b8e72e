/* The page of `weft plan`. */
/* global answer, section, note, choose, table, chart, axis, colourOf, GREY, INK, judge, rankingTable,
   isSwept, sweepAnswer, showSweep, withWirings, showCircuits, showTraffic, formatBytes,
   formatCount, formatMicroseconds, plural */
/* exported planPage */
'use strict';

const PLAN_TOLERANCE = 0.01;
const GIB = 2 ** 30;

function strategyOf({strategy: {dp, pp, tp, ep, cp, interleave, zero}}) {
    return dp === null ? 'fixed' : [
        ...Object.entries({dp, pp, tp, ep, cp, interleave})
            .map(([name, ways]) => (ways > 1 || name === 'dp') && `${name}\u00a0${ways}`),
        zero && `ZeRO\u00a0${zero}`,
    ].filter(Boolean).join(', ');
}

function describeBound({by, fabric_us: fabricTime}) {
    return by === 'fabric' ? `The fabric adds ${formatMicroseconds(fabricTime)} to it.`
        : `No fabric can help: this one adds only ${formatMicroseconds(fabricTime)}.`;
}

function describeJob(report, found) {
    const {micro_batches: count, micro_batch_size: size} = found.strategy;

    return [
        report.parameters && `${formatCount(report.parameters)} parameters.`,
        report.batch && `An iteration has ${plural(report.batch, 'sample')}` +
            `${report.seq ? ` of ${formatCount(report.seq)} tokens` : ''}: on ${found.name}, ` +
            `${plural(count, 'micro-batch', 'micro-batches')} of ${size} for each replica ` +
            `(${report.pipeline}).`,
        `The busiest device computes for ${formatMicroseconds(found.compute_us)}.`,
        report.fabrics.length > 1 && 'Each fabric has its own best strategy, for the same batch.',
        report.fabrics.some(fabric => !fabric.search.exhaustive) && report.stages.length &&
            'The search for a strategy stopped at its limit.',
        `Prices: ${report.prices}.`,
    ].filter(Boolean).join(' ');
}

function showPlanAnswer(report, rivals, origin) {
    const [found] = report.fabrics;
    const subject = `${report.model} on ${plural(report.hosts, 'host')}` +
        (report.stages.length ? `, each with ${report.gpus_per_host} × ${report.device}` : '');

    if (!found.fits) {
        answer({
            subject,
            origin,
            headline: `It does not fit: the fullest device is ${formatBytes(report.shortfall_bytes)} short`,
            detail: report.advice.length ? `It would fit with ${report.advice.join('; or ')}.`
                : 'No one change makes it fit: try larger devices together with more hosts.',
        });
        return;
    }

    const verdict = judge(rivals, PLAN_TOLERANCE);
    const misfits = report.fabrics.filter(fabric => !fabric.fits);
    const top = answer({
        subject,
        origin,
        headline: report.fabrics.length > 1 ? `${verdict.headline} per iteration`
            : `An iteration takes ${formatMicroseconds(found.iteration_us)} on ${found.name}`,
        detail: report.fabrics.length > 1 ? verdict.detail
            : `${describeBound(report.bound)} --compare ranks it against others.`,
        warnings: misfits.map(fabric => `No plan that fits was found for ${fabric.name}.`),
    });

    rankingTable(top, rivals, verdict.level, rivals.find(rival => rival.fabric === found), 'Iteration', [
        ['Strategy', rival => strategyOf(rival.fabric)],
        rivals.some(rival => rival.fabric.savings !== 'none') &&
            ['Savings', rival => rival.fabric.savings.replaceAll(',', ', ')],
    ]);
    note(top, describeJob(report, found));
}

function savingsOf(stage) {
    return [
        stage.recomputed_layers && `recomputes ${plural(stage.recomputed_layers, 'layer')}`,
        stage.host_swapped_layers && `swaps ${stage.host_swapped_layers} to its host`,
        stage.d2d_swapped_layers && `swaps ${stage.d2d_swapped_layers} to stage ` +
            stage.lenders.map(loan => loan.stage).join(', '),
        stage.offloaded_bytes && `offloads ${formatBytes(stage.offloaded_bytes)}`,
        stage.lent_bytes && `lends ${formatBytes(stage.lent_bytes)}`,
    ].filter(Boolean).join('; ') || 'none';
}

function showMemory(report, origin) {
    const stages = report.stages.map((stage, number) => ({...stage, number}));
    const isChanged = stages.some(stage => stage.peak_bytes_before !== stage.peak_bytes);
    const part = section('memory',
        `Memory of each stage${isChanged ? ', before and after MPress' : ''}`, origin);
    const peakTitle = isChanged ? 'After' : 'Peak';
    const capacity = report.device_bytes - report.reserve_bytes;
    const bars = (label, bytesOf, backgroundColor) => ({label, backgroundColor, maxBarThickness: 56,
        skipNull: true, data: stages.map(bytesOf).map(bytes => bytes && bytes / GIB)});
    const beforeOf = ({peak_bytes_before: before, peak_bytes: after}) =>
        (before === after ? null : before);
    const afterDatasetsDraw = ({ctx, scales: {x, y}}) => {
        ctx.fillStyle = INK;
        ctx.fillRect(x.left, y.getPixelForValue(capacity / GIB), x.width, 1.5);
    };

    note(part, `The peak on one device of each stage, in the plan for ${report.fabrics[0].name}. `,
        `The line is what a ${report.device} has room for: ${formatBytes(report.device_bytes)}`,
        report.reserve_bytes && `, less a reserve of ${formatBytes(report.reserve_bytes)}`, '.');
    chart(part, 'Peak memory of each stage', stages.length > 1 ? 320 : 200, {
        type: 'bar',
        data: {
            labels: stages.map(stage => stage.number),
            datasets: [
                isChanged && bars('Before', beforeOf, GREY),
                bars(peakTitle, stage => stage.peak_bytes, colourOf(0)),
            ].filter(Boolean),
        },
        options: {
            interaction: {mode: 'index', intersect: false},
            scales: {
                x: axis('Stage', null, {type: 'category', grid: {display: false}}),
                y: axis('Peak memory, GiB', null, {suggestedMax: 1.05 * capacity / GIB}),
            },
        },
        plugins: [{id: 'capacity', afterDatasetsDraw}],
    });
    table(part, [
        ['Stage', stage => stage.number, formatCount],
        ['Host', stage => stage.host, host => `h${host}`],
        ['Layers', stage => stage.layers, formatCount],
        isChanged && ['Before', stage => stage.peak_bytes_before, formatBytes],
        [peakTitle, stage => stage.peak_bytes, formatBytes],
        ['Savings', savingsOf],
    ], stages);
}

function planSweepPage({rows}) {
    const points = rows.filter(row => row.fits)
        .map(row => ({...row, series: row.fabric, time_us: row.iteration_us}));
    const origin = ['modelled', rows[0].model_kind === 'stand-in' && 'the model is a rough stand-in'];
    const failed = rows.find(row => !row.fits);

    sweepAnswer(points, PLAN_TOLERANCE, {
        subject: `an iteration of ${(points[0] || rows[0]).model || 'the model'}`,
        origin,
        warnings: [
            failed && `Plans that failed or do not fit: ${rows.length - points.length} of ` +
                `${rows.length}, such as that at ${failed.swept}. They are left out.`,
            points.some(point => point.batch !== points[0].batch) &&
                'These iterations differ in their batch. Give --batch to hold it.',
        ],
    });
    if (isSwept(points))
        showSweep(points, origin, true);
    return 'model';
}

function planPage(report) {
    if (report.rows)
        return planSweepPage(report);
    report.fabrics = withWirings(report.fabrics);

    const [found] = report.fabrics;
    const origin = ['modelled', report.model_kind === 'stand-in' && 'the model is a rough stand-in'];
    const rivals = report.fabrics.filter(fabric => fabric.fits)
        .map(fabric => ({name: fabric.name, time_us: fabric.iteration_us, fabric}))
        .sort((a, b) => a.time_us - b.time_us);

    showPlanAnswer(report, rivals, origin);
    if (found.fits) {
        choose(section('circuits', 'Load on each circuit', origin), 'Fabric',
            rivals.map(rival => rival.fabric), fabric => fabric.name,
            (frame, fabric) => showCircuits(frame, fabric, fabric.loads), found);
        showTraffic(`Traffic of the plan for ${found.name}`, report.traffic, origin);
    }
    if (report.stages.length)
        showMemory(report, origin);
    return 'model';
}
