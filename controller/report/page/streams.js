/* Where a replay's time went: the groups that cost the most, and each rank's streams over time. */
/* global make, put, note, section, choose, table, timeColumn, paintedChart, watchDrags, axis,
   colourOf, timeUnit, formatBytes, formatCount, formatMicroseconds, plural, GREY */
/* exported showStreams */
'use strict';

const STREAM_PIXELS = 18;
const BAR_COLOURS = {compute: colourOf(2), collective: colourOf(1), message: colourOf(0), delay: GREY};

function paintStreams(context, rows, x, y, microseconds) {
    rows.forEach(({bars}, row) => {
        const [top, bottom] = [row - 0.4, row + 0.4].map(edge => y.getPixelForValue(edge));

        for (const [start, end, kind] of bars) {
            const [left, right] = [start, end].map(time => x.getPixelForValue(time / microseconds));

            context.fillStyle = BAR_COLOURS[kind];
            if (right >= x.left && left <= x.right)
                context.fillRect(left, top, Math.max(right - left - (right - left > 5), 0.5), bottom - top);
        }
    });
}

function drawStreams(parent, {streams, time_us: time, ranks}) {
    const {rows, names, ranks_shown: shown, ranks_alike: alike} = streams;
    const unit = timeUnit(time / 1e6);
    const microseconds = unit.size * 1e6;
    const end = Math.max(time, ...rows.map(({bars}) => bars[bars.length - 1][1])) / microseconds;
    const whole = make('button', {}, 'Show all');
    const afterBuildTicks = scale => {
        scale.ticks = rows.map((_, value) => ({value}));
    };

    put(parent, 'p', {}, whole, Object.entries(BAR_COLOURS).map(([kind, colour]) => {
        const mark = make('b', {}, '\u2003■ ');

        mark.style.color = colour;
        return [mark, kind];
    }));

    const painted = paintedChart(parent, 'Each rank’s streams over time', 70 + STREAM_PIXELS * rows.length, {
        scales: {
            x: axis(`Time, ${unit.name}`, null, {ticks: {includeBounds: false}}),
            y: axis('', row => rows[row].name, {min: -0.5, max: rows.length - 0.5, reverse: true,
                afterBuildTicks, ticks: {autoSkip: false}, grid: {display: false}}),
        },
        hint: 'Point at a bar for its figures. Drag to zoom in.',
        paint: (context, x, y) => paintStreams(context, rows, x, y, microseconds),
        describe(x, y) {
            const row = rows[Math.round(y)];
            const at = x * microseconds;
            const bar = row && row.bars.find(([start, stop]) => start <= at && at <= stop);

            return bar && `${row.name}: ${names[bar[3]]}${bar[4] > 1 ? ` and ${bar[4] - 1} more` : ''}, ` +
                `from ${formatMicroseconds(bar[0])} for ${formatMicroseconds(bar[1] - bar[0])}`;
        },
    });

    function zoom(times) {
        const {x} = painted.options.scales;

        if (times)
            [x.min, x.max] = [Math.max(times[0], 0), times[1]];
        painted.update();
    }

    whole.onclick = () => zoom([0, end]);
    whole.onclick();
    watchDrags(painted, zoom);
    note(parent, 'The first timed iteration. A collective’s bar includes its wait for the other ranks.',
        shown + alike < ranks &&
            ` This samples ${formatCount(shown + alike)} of ${plural(ranks, 'rank')}; see --timeline.`,
        alike && ` Left out, with the same times as the rank above: ${plural(alike, 'rank')}.`);
}

function showGroups(parent, groups) {
    table(parent, [
        ['Costliest groups', group => group.name],
        ['Ranks', group => group.ranks, formatCount],
        ['Groups like it', group => group.count, formatCount],
        ['Calls', group => group.calls, formatCount],
        ['Input of a rank', group => group.input_bytes, formatBytes],
        timeColumn('In its calls', groups, group => group.time_us, {second: 1e6, hasMeter: true}),
    ], groups);
}

function showStreams(results, origin, nameOf) {
    const shown = results.filter(result => result.streams && result.streams.rows.length);

    if (!shown.length)
        return;
    choose(section('streams', 'Where the time went', origin), 'Result', shown, nameOf, (frame, result) => {
        if (result.groups.length)
            showGroups(frame, result.groups);
        drawStreams(frame, result);
    }, shown.reduce((a, b) => (b.time_us < a.time_us ? b : a)));
}
