/* Appended to a page: uses it as a reader would, and replaces it with JSON of all that was seen. */
'use strict';

{
    const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
    const textOf = element => element.textContent.replace(/\u00a0/g, ' ');

    const colouredShare = canvas => {
        const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        let count = 0;

        for (let i = 0; i < data.length; i += 4)
            count += Math.abs(data[i] - data[i + 2]) > 48 || Math.abs(data[i] - data[i + 1]) > 48;
        return count / (data.length / 4);
    };

    /* Chromium warns of a canvas that is read twice. */
    const coloured = new Map(all('canvas').map(canvas => [canvas, colouredShare(canvas)]));

    const point = (canvas, type, x, y) => {
        const {left, top} = canvas.getBoundingClientRect();
        const {scales} = Chart.getChart(canvas);

        canvas.dispatchEvent(new PointerEvent(type, {
            clientX: left + scales.x.getPixelForDecimal(x),
            clientY: top + scales.y.top + y * scales.y.height,
            buttons: 1,
        }));
    };

    /* Near the top left, the top right, and the very top. */
    const readoutsOf = (part, canvas) => [[0.2, 0.2], [0.8, 0.2], [0, 0.01]].map(([x, y]) => {
        point(canvas, 'pointermove', x, y);
        return textOf(part.querySelector('.readout'));
    });

    const zoomOf = canvas => {
        const {x} = Chart.getChart(canvas).scales;
        const before = x.max - x.min;

        point(canvas, 'pointerdown', 0.25, 0.5);
        point(canvas, 'pointerup', 0.5, 0.5);
        return before / (x.max - x.min);
    };

    const look = part => {
        const canvas = part.querySelector('canvas');

        return {
            text: textOf(part),
            labels: all('.label', part).map(textOf).join('|'),
            rows: all('tbody tr', part).map(row => [...row.cells].map(textOf).join('|')),
            links: all('svg .edge', part).map(link => `${textOf(link).trim()}|${link.style.color}`),
            coloured: coloured.get(canvas),
            series: canvas && Object.fromEntries(Chart.getChart(canvas).data.datasets.map(
                ({label, data}) => [label, data.map(item => (item && item.x ? item.y : item))])),
            readouts: part.querySelector('.readout') && readoutsOf(part, canvas),
            zoom: canvas && ['hosts', 'streams'].includes(part.id) && zoomOf(canvas),
        };
    };

    /* Tables that are cut off at the side, and charts with no colour in them. */
    const blemishes = [
        ...all('.table > div').filter(frame => frame.scrollWidth > frame.clientWidth),
        ...all('canvas').filter(canvas => !coloured.get(canvas)),
    ].map(element => `${element.closest('section').id} has a bad ${element.localName}`);
    const seen = Object.fromEntries(all('section').map(part => [part.id, look(part)]));
    const texts = [textOf(document.querySelector('main'))];

    for (const menu of all('select')) {
        for (let i = 0; i < menu.length; i++) {
            menu.selectedIndex = i;
            menu.dispatchEvent(new Event('change'));
            texts.push(textOf(menu.closest('section')));
        }
    }
    all('button').forEach(button => button.click());
    Object.assign(seen, {
        title: document.title,
        headline: textOf(document.querySelector('h1')),
        footer: textOf(document.querySelector('footer')),
        slips: texts.flatMap(text => text.match(/.{0,30}(NaN|undefined|Infinity|null|\[object)/) || []),
        blemishes,
        intruders: all('img, iframe, main script, [onerror]').length,
    });
    document.documentElement.replaceChildren(encodeURIComponent(JSON.stringify(seen)));
}
