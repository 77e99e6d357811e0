// The address holds all that a page shows, so that any view can be shared.

export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => ![undefined, null, "", false].includes(value));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

export function href(steps, fields = {}) {
  return `#/${[steps].flat().map(encodeURIComponent).join("/")}${query(fields)}`;
}

export function here() {
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  return { steps: path.split("/").map(decode), fields: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

/** This page, with some fields changed. */
export function changed(fields) {
  const place = here();
  return href(place.steps, { ...place.fields, ...fields });
}

function decode(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}
