// The charts of one pass, with a row for each rank: the heat map and the timeline.

const fullWidth = 1200;
const sideText = (gate) => (gate ? "One pass of the new side." : "One pass.");

// The cell of an area with `count` equal parts along one axis.
const cellAt = (offset, length, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));

function heatTip(heat, event) {
    const box = event.target.getBoundingClientRect();
    const row = heat.rows[cellAt(event.clientY - box.top, box.height, heat.rows.length)];
    const column = cellAt(event.clientX - box.left, box.width, heat.columns.length);
    if (row.late[column] == null) return null;
    const ops = `${heat.opsPerColumn > 1 ? `${heat.opsPerColumn} ops from ` : ""}${heat.columns[column]}`;
    return `rank ${row.ranks[column]} is ${timeText(row.late[column])} late\n${ops}`;
}

function heatMap({ heat, gate }) {
    if (!heat.rows.length) return null;
    const left = 76;
    const width = (fullWidth - left) / heat.columns.length;
    const height = Math.max(5, Math.min(16, 260 / heat.rows.length));
    const most = Math.max(0.001, ...heat.rows.map((row) => Math.max(...row.late)));
    const chart = picture(fullWidth, height * heat.rows.length + 4, "Lateness by rank and op");
    const cells = chart.appendChild(svg("g", { class: "cells heat" }));
    heat.rows.forEach((row, at) => {
        if (at % Math.ceil(14 / height) === 0) {
            chart.append(label(left - 6, height * at + Math.max(9, height / 2 + 4), `rank ${at * heat.ranksPerRow}`, "end"));
        }
        row.late.forEach((late, column) => {
            if (late == null) return;
            const shade = 0.04 + (0.96 * late) / most;
            cells.append(svg("rect", { x: left + width * column, y: height * at, width, height, "fill-opacity": shade }));
        });
    });
    const area = svg("rect", { x: left, width: fullWidth - left, height: height * heat.rows.length, fill: "transparent" });
    chart.append(withTip(area, (event) => heatTip(heat, event)));
    const caption = [
        `${sideText(gate)} How long after the first member each rank reached each op in which all wait for all.`,
        heat.opsPerColumn > 1 ? `A column sums ${countText(heat.opsPerColumn)} ops.` : "",
        heat.ranksPerRow > 1 ? `A row shows the latest of ${countText(heat.ranksPerRow)} ranks.` : "",
    ].join(" ");
    const legend = html("div", { class: "legend" }, html("span", {}, "first", html("i", { class: "ramp" }), `${timeText(most)} late`));
    return section("skew", "Skew by rank and op", caption, chart, legend);
}

function barTip(track, x, event) {
    const box = event.target.ownerSVGElement.getBoundingClientRect();
    const at = ((event.clientX - box.left) / box.width) * fullWidth;
    const bar = track.bars.find(([start, duration]) => x(start) - 1 <= at && at <= x(start + duration) + 1);
    if (!bar) return null;
    const [start, duration, ops, index, bytes, kind] = bar;
    const what = ops > 1 ? `${countText(ops)} ops from op ${index}; the longest is` : `op ${index}:`;
    return `rank ${track.rank}, ${what} ${kind} ${bytesText(bytes)}\n${timeText(duration)}, from ${timeText(start)}`;
}

// One path for each kind keeps the page light.
function trackShapes(track, x, top, height) {
    const paths = new Map();
    for (const [start, duration, , , , kind] of track.bars) {
        const length = x(start + duration) - x(start);
        const width = length > 4 ? length - 0.8 : Math.max(0.6, length);
        paths.set(kind, `${paths.get(kind) ?? ""}M${x(start).toFixed(1)} ${top}h${width.toFixed(1)}v${height}h${-width.toFixed(1)}z`);
    }
    return [...paths].map(([kind, d]) => svg("path", { d, fill: kindColors[kind] }));
}

function timeline({ timeline: { tracks, rankStride, tracksLeftOut }, gate }) {
    if (!tracks.length) return null;
    const names = tracks.map((track) => `rank ${track.rank}${track.name.replace(/^ops/, "").replace(/^s/, ", s")}`);
    const left = Math.max(76, 6.4 * Math.max(...names.map((name) => name.length)));
    const [row, bottom] = [16, 16 * tracks.length];
    const x = linearScale(Math.max(0.1, ...tracks.map(({ bars }) => bars.at(-1)[0] + bars.at(-1)[1])), left, fullWidth - 24);
    const chart = picture(fullWidth, bottom + 20, "Timeline");
    chart.append(...columnsAxis(x, 0, bottom, tickTimeText));
    tracks.forEach((track, at) => {
        const area = svg("rect", { x: left, y: row * at, width: fullWidth - left, height: row, fill: "transparent" });
        chart.append(
            label(left - 6, row * at + 12, names[at], "end"),
            ...trackShapes(track, x, row * at + 2, row - 3),
            withTip(area, (event) => barTip(track, x, event)),
        );
    });
    const caption = [
        `${sideText(gate)} Each rank counts from its own start.`,
        rankStride > 1 ? `One rank in ${countText(rankStride)} is shown, and the straggler if there is one.` : "",
        tracksLeftOut ? `${countText(tracksLeftOut)} further tracks are left out.` : "",
        rankStride > 1 || tracksLeftOut ? "The perfetto format has all." : "",
    ].join(" ");
    const kinds = tracks.flatMap((track) => [...new Set(track.bars.map((bar) => bar[5]))]);
    return section("timeline", "Timeline", caption, chart, kindLegend(kinds));
}

