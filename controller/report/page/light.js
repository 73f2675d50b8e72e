/* A changing fabric's run: which circuits were lit when, and the time lost to the dark. */
/* global make, put, note, section, choose, paintedChart, watchDrags, axis, timeUnit, formatCount,
   formatMicroseconds, formatShare, plural, INK */
/* exported showLight */
'use strict';

const LIGHT_ROW_PIXELS = 14;
/* Hues this far apart keep hosts with near numbers distinct. */
const GOLDEN_DEGREES = 137.5;

const peerColour = peer => (peer < 0 ? INK : `hsl(${peer * GOLDEN_DEGREES}, 60%, 68%)`);

function paintLight(context, ports, x, y, microseconds) {
    context.textAlign = 'center';
    context.textBaseline = 'middle';
    ports.forEach(({stretches}, row) => {
        const [top, bottom] = [row - 0.46, row + 0.46].map(edge => y.getPixelForValue(edge));

        for (const [start, end, peer] of stretches) {
            const [left, right] = [start, end].map(time => x.getPixelForValue(time / microseconds));

            if (right < x.left || left > x.right)
                continue;
            context.fillStyle = peerColour(peer);
            context.fillRect(left, top, right - left, bottom - top);
            context.fillStyle = INK;
            if (peer >= 0 && right - left > 32 && bottom - top > 10)
                context.fillText(`h${peer}`, (left + right) / 2, (top + bottom) / 2);
        }
    });
}

function drawLight(parent, {light, lost_to_dark_us: lost, time_slots: slots, time_us: time}) {
    const {ports, calendar, slots_shown: shown, port_count: portCount} = light;
    const last = Math.max(...ports.map(({stretches}) => (stretches.at(-1) || [0, 0])[1]));
    const unit = timeUnit(last / 1e6);
    const microseconds = unit.size * 1e6;
    const whole = make('button', {}, 'Show all');
    const afterBuildTicks = scale => {
        scale.ticks = ports.map((_, value) => ({value}));
    };

    note(parent, `Circuits change by ${calendar.changes}, `,
        calendar.dark_us ? `and are dark for ${formatMicroseconds(calendar.dark_us)} each time. `
            : 'with no dark time: see --switch-time. ',
        `Bytes waited in ${plural(slots, 'time slot')}`,
        shown < slots && `, of which the first ${formatCount(shown)} are shown`, '. ',
        calendar.dark_us && `The dark cost the mean port ${formatMicroseconds(lost)} while its ` +
            `host had bytes to send: ${formatShare(lost / time)} of the time. `,
        'A colour is the host that a port sends to. Black is dark, and white is no circuit.',
        ports.length < portCount &&
            ` These are the first ${ports.length} of ${formatCount(portCount)} ports; see --timeline.`);
    put(parent, 'p', {}, whole);

    const painted = paintedChart(parent, 'Each port’s circuits over time',
        70 + LIGHT_ROW_PIXELS * ports.length, {
            scales: {
                x: axis(`Time, ${unit.name}`, null, {ticks: {includeBounds: false}}),
                y: axis('', row => ports[row].name, {min: -0.5, max: ports.length - 0.5, reverse: true,
                    afterBuildTicks, ticks: {autoSkip: false}, grid: {display: false}}),
            },
            hint: 'Point at a circuit for its times. Drag to zoom in.',
            paint: (context, x, y) => paintLight(context, ports, x, y, microseconds),
            describe(x, y) {
                const port = ports[Math.round(y)];
                const at = x * microseconds;
                const found = port && port.stretches.find(([start, end]) => start <= at && at <= end);

                return found && `${port.name} ${found[2] < 0 ? 'is dark' : `→ h${found[2]}`}, from ` +
                    `${formatMicroseconds(found[0])} for ${formatMicroseconds(found[1] - found[0])}`;
            },
        });

    function zoom(times) {
        [painted.options.scales.x.min, painted.options.scales.x.max] = times;
        painted.update();
    }

    whole.onclick = () => zoom([0, last / microseconds]);
    watchDrags(painted, times => times && zoom(times));
    whole.onclick();
}

function showLight(results, origin, nameOf) {
    const shown = results.filter(result => result.light);

    if (shown.length)
        choose(section('light', 'Circuits in time', origin), 'Result', shown, nameOf, drawLight,
            shown.reduce((a, b) => (b.time_us < a.time_us ? b : a)));
}
