const path = require("path-browserify");
module.exports = Object.assign(path, { toNamespacedPath: (name: string) => name });
