// Puts the page together. A part with nothing to show gives null.

const data = JSON.parse(document.getElementById("data").textContent);
const parts = [gateTable, bandwidthChart, latencyChart, heatMap, timeline, classTable, opTable];
fill(document.querySelector("main"), {}, parts.map((part) => part(data)));
followPointer();
