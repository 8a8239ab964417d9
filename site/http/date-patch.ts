/**
 * The script that runs a page's clock from `time` at `rate`. It is text, not a function's source, so that no
 * compiler or bundler can add helpers to it that the page lacks.
 */
export const datePatch = (time: number, rate: number): string =>
  `<script>(() => {
  const Real = Date;
  let time = ${time}, rate = ${rate}, since = performance.now();
  const now = () => Math.floor(time + (performance.now() - since) * rate);
  const follow = (header) => {
    const stamp = Real.parse(header('X-Universe-Now'));
    if (Number.isNaN(stamp)) return;
    time = stamp;
    since = performance.now();
    rate = Number(header('X-Universe-Rate') ?? rate);
  };
  Real.now = now;
  globalThis.Date = Real.prototype.constructor = new Proxy(Real, {
    apply: () => new Real(now()).toString(),
    construct: (_, args, target) => Reflect.construct(Real, args.length ? args : [now()], target),
  });
  const formats = Intl.DateTimeFormat.prototype, { formatToParts } = formats;
  const format = Object.getOwnPropertyDescriptor(formats, 'format').get;
  Object.defineProperty(formats, 'format', { get() { return (date = now()) => format.call(this)(date); } });
  formats.formatToParts = function (date = now()) { return formatToParts.call(this, date); };
  const realFetch = fetch, { open } = XMLHttpRequest.prototype;
  globalThis.fetch = async (...args) => {
    const response = await realFetch(...args);
    follow((name) => response.headers.get(name));
    return response;
  };
  function onState() { if (this.readyState === 2) follow((name) => this.getResponseHeader(name)); }
  XMLHttpRequest.prototype.open = function (...args) {
    this.addEventListener('readystatechange', onState);
    return open.apply(this, args);
  };
})()</script>`;
