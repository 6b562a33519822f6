import type { Body } from "../../ir/graph/graph.js";

/** Rewrites `main`, and through `inner` the bodies inside it. A body that several nodes share is rewritten once, and stays shared. */
export function oncePerBody(main: Body, rewrite: (body: Body, inner: (body: Body) => Body) => Body): Body {
  const done = new Map<Body, Body>();
  const once = (body: Body): Body => {
    const result = done.get(body) ?? rewrite(body, once);
    done.set(body, result);
    return result;
  };
  return once(main);
}
