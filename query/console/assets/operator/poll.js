import { call } from "../shell/api.js";

const patienceMillis = 10_000;

/**
 * Asks for something again and again while a screen is open. It returns a function that asks at once.
 * @template Data
 * @param {string} path
 * @param {AbortSignal} closed
 * @param {{ every: number, show: (data: Data) => void, fail: (error: unknown) => void }} options
 */
export function poll(path, closed, { every, show, fail }) {
  let [timer, latest] = [0, 0];
  async function ask() {
    clearTimeout(timer);
    const turn = ++latest;
    const signal = AbortSignal.any([closed, AbortSignal.timeout(patienceMillis)]);
    const draw = await call(path, { signal }).then((data) => () => show(data), (error) => () => fail(error));
    if (closed.aborted || turn !== latest) return;
    timer = setTimeout(ask, every);
    draw();
  }
  ask();
  return ask;
}
