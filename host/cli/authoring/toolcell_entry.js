// This runs before a plain project's app.js. Its engine has no locales or time zones, and would ignore them in silence.
/** @type {[any, string[]][]} */
const methods = [
  [Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]],
  [Number.prototype, ["toLocaleString"]],
  [BigInt.prototype, ["toLocaleString"]],
];
for (const [prototype, names] of methods) {
  for (const name of names) {
    const plain = prototype[name];
    prototype[name] = function (/** @type {unknown[]} */ ...choices) {
      if (choices.some((choice) => choice !== undefined)) {
        const message = `${name} has no locales or time zones in a plugin; use toISOString or toFixed`;
        // The engine loses the message of an error that is not caught.
        console.error(message);
        throw new RangeError(message);
      }
      return plain.call(this);
    };
  }
}
