// The reader's choices live in the page's address, as ?find=TEXT&span=hour#MODEL.

export function chosen() {
  const query = new URLSearchParams(location.search);
  const name = new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
  return { name, find: query.get("find") ?? "", span: query.get("span") ?? "" };
}

export const linkTo = (name) => `#${encodeURIComponent(name)}`;

// Changes the address in place, so that Back goes from model to model.
export function choose(changes) {
  const { name, ...rest } = { ...chosen(), ...changes };
  const url = new URL(name ? linkTo(name) : "", location.href);
  url.search = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  history.replaceState(null, "", url);
}
