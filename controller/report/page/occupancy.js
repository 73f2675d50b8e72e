/* Jobs by host over time, with the re-patches in a strip above them. */
/* global make, put, note, highest, paintedChart, watchDrags, axis, hostAxis, timeUnit, formatSeconds,
   formatCount, plural, GREY, INK */
/* exported showOccupancy */
'use strict';

const STRIP_PIXELS = 14;
const REPATCH_LINES_MAX = 40;
const GOLDEN_ANGLE = 137.508;

function spansOf(jobs) {
    const spans = jobs.flatMap((job, index) => job.spans.map(
        ([start, ready, end, iterations, ...parts]) => ({
            job, start, ready, end, iterations, parts, workers: 0,
            colour: `hsl(${(205 + index * GOLDEN_ANGLE) % 360}, 58%, ${64 + index % 3 * 6}%)`,
        })));

    return spans.filter(span => span.end > span.start).sort((a, b) => a.start - b.start);
}

/* A host's row is shared out among its GPUs. Each worker takes the first that is free. */
function boxesOf(jobs, gpus) {
    const freeAt = gpus.map(count => new Array(count).fill(0));
    const boxes = [];

    function take(span, host, gpu) {
        const [top, bottom] = [gpu, gpu + 1].map(edge => host - 0.5 + edge / gpus[host]);
        const last = boxes[boxes.length - 1];

        freeAt[host][gpu] = span.end;
        span.workers++;
        if (last && last.span === span && last.bottom === top)
            last.bottom = bottom;
        else
            boxes.push({span, top, bottom});
    }

    for (const span of spansOf(jobs)) {
        for (let i = 0; i < span.parts.length; i += 2) {
            const [host, workers] = span.parts.slice(i, i + 2);

            for (let worker = 0; worker < workers; worker++)
                take(span, host, freeAt[host].findIndex(time => time <= span.start));
        }
    }
    return boxes;
}

function paintBox(context, {span, top, bottom}, view) {
    const [left, ready, right] = [span.start, span.ready, span.end].map(view.pixelOf);
    const y = Math.max(view.y.getPixelForValue(top), view.y.top + STRIP_PIXELS);
    const height = Math.min(view.y.getPixelForValue(bottom), view.y.bottom) - y;
    const gap = height > 5 ? 1 : 0;
    const shownLeft = Math.max(ready, view.x.left);

    if (height <= 0)
        return;
    context.fillStyle = span.job.id.toLowerCase().includes(view.wanted) ? span.colour : GREY;
    if (ready > left) {
        context.globalAlpha = 0.35;
        context.fillRect(left, y, ready - left, height - gap);
        context.globalAlpha = 1;
    }
    context.fillRect(ready, y, right - ready - (right - ready > 5 ? 1 : 0), height - gap);
    if (height > 13 && right - shownLeft > 20 &&
        right - shownLeft > context.measureText(span.job.id).width + 8) {
        context.fillStyle = INK;
        context.fillText(span.job.id, shownLeft + 4, y + height / 2);
    }
}

function paintRepatches(context, repatches, {x, y, pixelOf}) {
    const shown = repatches.filter(([at, , dark]) =>
        pixelOf(at + dark) >= x.left && pixelOf(at) <= x.right);
    const isSparse = shown.length <= REPATCH_LINES_MAX;

    context.fillStyle = '#fff';
    context.fillRect(x.left, y.top, x.width, STRIP_PIXELS);
    context.fillStyle = INK;
    for (const [at, , dark] of shown) {
        const left = pixelOf(at);

        context.globalAlpha = isSparse ? 1 : 0.4;
        context.fillRect(left, y.top, Math.max(pixelOf(at + dark) - left, isSparse ? 2 : 1),
            STRIP_PIXELS - 4);
        context.globalAlpha = 0.3;
        if (isSparse)
            context.fillRect(left, y.top, 1, y.height);
    }
}

function describeSpan({job, start, ready, end, workers, iterations}) {
    return `${job.id}: ${plural(workers, 'worker')} from ${formatSeconds(start)} for ` +
        `${formatSeconds(end - start)}, ${plural(iterations, 'iteration')}` +
        (ready > start ? `, after ${formatSeconds(ready - start)} to start` : '');
}

function describeRepatch(repatches, time) {
    const distance = ([at]) => Math.abs(at - time);
    const [at, moved, dark] = repatches.reduce((a, b) => (distance(b) < distance(a) ? b : a));

    return `Re-patch at ${formatSeconds(at)}: ${formatCount(moved)} circuits moved, ` +
        `dark for ${dark ? formatSeconds(dark) : 'no time'} (modelled)`;
}

function showOccupancy(parent, {jobs, repatches}, gpus) {
    const boxes = boxesOf(jobs, gpus);
    const end = highest(boxes.map(box => box.span.end));
    const unit = timeUnit(end);
    const usedHosts = Math.ceil(highest(boxes.map(box => box.bottom)) + 0.5);
    const height = Math.min(Math.max(120 + 24 * usedHosts, 220), 680);
    const search = make('input', {type: 'search', placeholder: 'Pick out jobs', ariaLabel: 'Jobs'});
    const whole = make('button', {}, 'Show all');
    let firstHost = 0;

    if (usedHosts < gpus.length)
        note(parent, `No job ran on the other ${plural(gpus.length - usedHosts, 'host')}.`);
    put(parent, 'p', {}, search, whole);

    const painted = paintedChart(parent, 'Jobs by host over time', height, {
        scales: {x: axis(`Time, ${unit.name}`), y: hostAxis('Host', usedHosts, {reverse: true})},
        hint: 'Point at a job or a re-patch for its figures. Drag to zoom in.',
        paint(context, x, y) {
            const pixelOf = time => x.getPixelForValue(time / unit.size);
            const view = {x, y, pixelOf, wanted: search.value.toLowerCase()};

            context.font = `12px ${Chart.defaults.font.family}`;
            context.textBaseline = 'middle';
            boxes.filter(({span}) => span.end >= x.min * unit.size && span.start <= x.max * unit.size)
                .forEach(box => paintBox(context, box, view));
            paintRepatches(context, repatches, view);
        },
        describe(x, y) {
            const time = x * unit.size;
            const box = boxes.find(({span, top, bottom}) =>
                span.start <= time && time < span.end && top <= y && y < bottom);

            if (y < firstHost - 0.5)
                return repatches.length && describeRepatch(repatches, time);
            return box && `h${Math.round(y)}: ${describeSpan(box.span)}`;
        },
    });

    function zoom(times, hosts) {
        const {x, y} = painted.options.scales;
        const clamp = host => Math.min(Math.max(Math.round(host), 0), usedHosts - 1);

        if (times)
            [x.min, x.max] = [Math.max(times[0], 0), times[1]];
        if (hosts) {
            firstHost = clamp(hosts[0]);
            y.max = clamp(hosts[1]) + 0.5;
            y.min = firstHost - 0.5 -
                (y.max - firstHost + 0.5) * STRIP_PIXELS / (painted.scales.y.height - STRIP_PIXELS);
        }
        painted.update();
    }

    painted.options.scales.x.ticks.includeBounds = false;
    painted.options.scales.y.ticks.callback = host => (host >= firstHost ? `h${host}` : '');
    search.oninput = () => painted.draw();
    whole.onclick = () => zoom([0, end / unit.size], [0, usedHosts]);
    whole.onclick();
    watchDrags(painted, zoom);
}
