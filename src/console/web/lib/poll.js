const REFRESH_EVENT = 'warren:refresh';

/**
 * Runs `task` now, `intervalMs` after each run ends, and at refreshNow, until `signal` aborts.
 * Runs never overlap, so an old answer cannot overwrite a new one. A hidden tab asks for nothing.
 */
export async function poll(task, intervalMs, signal) {
  let isDue = false;
  let wake = () => {};
  const hurry = () => {
    isDue = true;
    wake();
  };
  document.addEventListener(REFRESH_EVENT, hurry, { signal });
  document.addEventListener('visibilitychange', hurry, { signal });
  while (!signal?.aborted) {
    isDue = false;
    if (!document.hidden) await task();
    if (isDue) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, intervalMs);
    });
  }
}

export function refreshNow() {
  document.dispatchEvent(new Event(REFRESH_EVENT));
}
