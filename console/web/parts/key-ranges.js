import { get, ofTable } from "../api.js";
import { ranges } from "../charts.js";
import { select } from "../controls.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { panel } from "../panel.js";
import { changed, here } from "../place.js";
import { card, empty } from "../widgets.js";

export function keyRanges(table) {
  function choose({ target }) {
    history.replaceState(null, "", changed({ column: target.value }));
    element.reload();
  }
  function render({ column, columns, ends, before, now }) {
    if (now.files === 0 && !before) return card("Key ranges", empty("No values to draw", "Write rows to the table, and each file's range of values is drawn here."));
    const picture = (title, spread) => {
      const note = `${counted(spread.files, "file")}; a lookup opens ${spread.files_per_lookup.toFixed(1)}`;
      return ranges(title, note, spread.ranges, spread.files_per_lookup > Math.max(2, spread.files / 3) ? "warn" : "accent", ends ?? ["least", "greatest"]);
    };
    const pending = h("div.empty", h("p", "After a compaction, the files from before it are drawn beside these, until their snapshot expires."));
    return card(
      ["Key ranges", select("column", columns.map((name) => [name, name]), column, { "aria-label": "Column", class: "quiet", onchange: choose })],
      h("p.muted", `Each line is a file, from its least ${column} to its greatest. A lookup opens every file that its value crosses.`),
      h("div.columns", before ? [picture("Before the last compaction", before), picture("Now", now)] : [picture("Now", now), pending]),
    );
  }
  const element = panel(() => get(ofTable(table, "/key-ranges"), { column: here().fields.column }), render, 30);
  return element;
}
